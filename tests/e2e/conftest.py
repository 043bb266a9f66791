import pytest

pytest.register_assert_rewrite("e2e_harness")


@pytest.fixture
def run(build, tmp_path):
    """run(SCENARIO, ARGUMENT..., program=NAME, VARIABLE=VALUE...) gives the traced run's Result."""
    from e2e_harness import Runner

    return Runner(build, tmp_path)


@pytest.fixture(params=["auto", "markers", "sync", "off"])
def mode(request):
    """Each value of CUDATRACE_ATTRIBUTION."""
    return request.param
