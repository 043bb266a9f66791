"""The harness never lets two programs use a real GPU at once."""

from concurrent.futures import ThreadPoolExecutor

import e2e_harness
from e2e_harness import Runner, unsanitized


@unsanitized
def test_programs_take_turns_on_a_gpu(build, tmp_path, monkeypatch):
    monkeypatch.setattr(e2e_harness, "ON_GPU", True)
    fails_unless_alone = ["sh", "-c", "mkdir ../busy && sleep 0.1 && rmdir ../busy"]

    def status_in(name):
        (tmp_path / name).mkdir()
        return Runner(build, tmp_path / name).command(fails_unless_alone).status

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(status_in, "abc")) == [0, 0, 0]
