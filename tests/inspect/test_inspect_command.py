"""cudatrace inspect, on files that the real nvcc built."""

import os
import pty
import shutil
import struct
import subprocess
import zipfile

import pytest
import versus_cuobjdump
from nvcc import PROJECT_NVCC

FATBIN_MAGIC = struct.pack("<IHH", 0xBA55ED50, 1, 16)


@pytest.mark.parametrize(
    ("name", "gpu", "verdict", "words", "status"),
    [
        ("turing", "75", "native", "native", 0),
        ("turing", "90", "none", "not at all", 1),
        ("turing", "130", "unknown", "unknown", 0),
        ("portable", "86", "native", "native", 0),
        ("portable", "120", "jit", "through JIT", 0),
        ("portable", "75", "none", "not at all", 1),
        ("linked", "80", "native", "native", 0),
        ("linked", "90", "unknown", "unknown", 0),
        ("libfill.so", "90", "native", "native", 0),
        ("libfill.so", "100", "none", "not at all", 1),
        ("libfill.a", "90", "jit", "through JIT", 0),
        ("fill.o", "80", "native", "native", 0),
        ("zstd.fatbin", "103", "native", "native", 0),
        ("specific.cubin", "103", "none", "not at all", 1),
        ("family.cubin", "103", "native", "native", 0),
        ("fill.ptx", "90", "jit", "through JIT", 0),
    ],
)
def test_verdicts(inspect, built, name, gpu, verdict, words, status):
    assert inspect.verdict(built(name), "--gpu", gpu)["verdict"] == verdict
    result = inspect(built(name), "--gpu", gpu)
    assert f"sm_{gpu}:  {words}" in result.stdout
    assert (result.returncode, result.stderr) == (status, "")


def test_in_part_passes_unless_strict(inspect, built, tmp_path):
    both = tmp_path / "both.fatbin"
    turing = built("turing").read_bytes()
    start = turing.rindex(FATBIN_MAGIC)
    size = 16 + struct.unpack_from("<Q", turing, start + 8)[0]
    both.write_bytes(built("lz4.fatbin").read_bytes() + turing[start : start + size])
    assert inspect.verdict(both, "--gpu", "80")["verdict"] == "partial"
    assert inspect(both, "--gpu", "80").returncode == 0
    assert inspect(both, "--gpu", "80", "--strict").returncode == 1


def test_values_are_taken_as_people_type_them(inspect, built):
    file = built("fill.ptx")
    expected = inspect.json(file, "--gpu", "sm_86", "--driver", "12.4")
    for gpu in ("8.6", "86", "SM_86", " sm 86\r", "8.6,86", "compute_86", "8.6+PTX"):
        assert inspect.json(file, "--gpu", gpu, "--driver", "12.4") == expected
    for driver in ("550.54.14", "R550", "CUDA 12.4", "12040", "12.4.1 "):
        assert inspect.json(file, "--gpu", "86", "--driver", driver) == expected


@pytest.mark.parametrize(
    ("option", "value"),
    [
        ("--gpu", "H100"),
        ("--gpu", "12"),
        ("--gpu", "8,6"),
        ("--gpu", ""),
        ("--driver", "new"),
        ("--driver", "900"),
    ],
)
def test_a_bad_value_is_named(inspect, built, option, value):
    result = inspect(built("fill.ptx"), option, value)
    assert result.returncode == 2
    assert f'{option} "{value}"' in result.stderr


def test_the_driver_must_know_the_ptx_and_the_gpu(inspect, built):
    verdict = inspect.verdict(built("portable"), "--gpu", "90", "--driver", "12.4")
    assert (verdict["id"], verdict["lowest_driver_version"]) == ("ptx-too-new", 13000)
    assert "driver 580" in verdict["fix"]


def test_a_driver_older_than_the_gpu(inspect, tmp_path):
    (tmp_path / "old.ptx").write_text(".version 7.0\n.target sm_75\n.entry noop() { ret; }\n")
    verdict = inspect.verdict(tmp_path, "--gpu", "120", "--driver", "12.4")
    assert verdict["verdict"] == "none"
    assert "driver 570" in verdict["fix"]


def test_jit_variables_count(inspect, built):
    assert inspect.verdict(built("portable"), "--gpu", "80", CUDA_FORCE_PTX_JIT="1")["verdict"] == "jit"
    assert (
        inspect.verdict(built("portable"), "--gpu", "90", CUDA_DISABLE_JIT="1")["fix"]
        == "Unset CUDA_DISABLE_JIT."
    )


def test_one_gpu_of_several_fails_the_file(inspect, built):
    document = inspect.json(built("turing"), "--gpu", "7.5", "--gpu", "8.0 9.0")
    assert [each["verdict"] for each in document["files"][0]["verdicts"]] == ["native", "none", "none"]
    assert document["status"] == "cannot-run"


@pytest.mark.parametrize("name", ["zstd.fatbin", "lz4.fatbin", "libfill.a", "family.cubin", "fill.ptx"])
def test_kernels(inspect, built, name):
    assert inspect.verdict(built(name), "--gpu", "75", "--kernels")["kernels"] == [
        "void fill<float, 7>(float*)"
    ]
    assert inspect.verdict(built(name), "--gpu", "100", "--kernels")["kernels"] == []


def test_without_a_gpu_it_gives_an_overview(inspect, built):
    result = inspect(built("turing"))
    assert result.returncode == 0
    assert "native      sm_75\n" in result.stdout
    assert "--gpu" in inspect(built("turing"), "--kernels").stderr


def test_it_defaults_to_the_gpu_that_is_present(inspect, built, build):
    document = inspect.json(built("turing"), LD_LIBRARY_PATH=str(build / "sim"), CUDA_VISIBLE_DEVICES="0")
    assert [gpu["gpu"] for gpu in document["gpus"]] == ["sm_90"]
    assert (document["driver_version"], document["status"]) == (13000, "cannot-run")


def test_a_missing_library_stops_a_program(inspect, built, tmp_path):
    program = tmp_path / "program"
    program.write_bytes(
        built("shared_runtime").read_bytes().replace(b"libcudart.so.13\0", b"libabsent.so.13\0")
    )
    document = inspect.json(program, "--gpu", "80")
    assert document["missing_libraries"] == [
        {"name": "libabsent.so.13", "needed_by": [str(program)], "stops_program": True}
    ]
    assert document["status"] == "cannot-run"
    assert inspect(tmp_path, "--gpu", "80").returncode == 0

    (tmp_path / "lib").mkdir()
    shutil.copy(built("libfill.so"), tmp_path / "lib/libabsent.so.13")
    assert inspect(program, "--gpu", "80", LD_LIBRARY_PATH=str(tmp_path / "lib")).returncode == 0
    assert inspect.json(tmp_path, "--gpu", "80")["missing_libraries"] == []


@pytest.fixture
def wheel(built, tmp_path):
    path = tmp_path / "fast_ops-1.2-py3-none-any.whl"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.write(built("libfill.so"), "fast_ops/_C.so")
        archive.write(built("fill.ptx"), "fast_ops/fill.ptx", zipfile.ZIP_STORED)
        archive.writestr("fast_ops/__init__.py", "")
        archive.writestr("fast_ops-1.2.dist-info/METADATA", "Name: fast-ops\nVersion: 1.2\n")
        archive.writestr("fast_ops-1.2.dist-info/RECORD", "fast_ops/_C.so,,\nfast_ops/fill.ptx,,\n")
    return path


def test_a_wheel_reads_like_its_installed_files(inspect, wheel, tmp_path):
    site = tmp_path / "site-packages"
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(site)
    (site / "fast_ops/a_link.so").symlink_to("_C.so")
    (site / "loop").symlink_to(".")
    (site / "dangling").symlink_to("nowhere")
    os.mkfifo(site / "pipe")
    packed, installed = (inspect.json(path, "--gpu", "86") for path in (wheel, site))
    assert [file.pop("path") for file in packed["files"]] == [
        f"{wheel}/fast_ops/{name}" for name in ("_C.so", "fill.ptx")
    ]
    assert [file.pop("path") for file in installed["files"]] == [
        f"{site}/fast_ops/{name}" for name in ("_C.so", "fill.ptx")
    ]
    assert packed == installed
    assert packed["files"][0]["package"] == {"name": "fast-ops", "version": "1.2"}
    assert "Install a wheel of fast-ops that includes sm_86" in inspect(site, "--gpu", "86").stdout


@pytest.mark.parametrize("offset", [0, 3 << 30, 5 << 30])
def test_a_zip64_wheel_opens(inspect, built, tmp_path, monkeypatch, offset):
    """A hole stands for gigabytes of earlier members. With none, every size is in 64 bits instead."""
    if offset == 0:
        monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 16)
    path = tmp_path / "big-1-py3-none-any.whl"
    with open(path, "wb") as file, zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("big/__init__.py", "#" * 400)
        archive.start_dir = file.seek(offset, os.SEEK_CUR)
        archive.write(built("libfill.so"), "big/_C.so")
    document = inspect.json(path, "--gpu", "86")
    path.unlink()
    assert ([file["path"] for file in document["files"]], document["errors"]) == ([f"{path}/big/_C.so"], [])


@pytest.mark.parametrize("members", [65_535, 65_536])
def test_a_wheel_with_very_many_members_opens(inspect, built, tmp_path, members):
    with zipfile.ZipFile(tmp_path / "many.whl", "w") as archive:
        for number in range(members - 1):
            archive.writestr(str(number), "")
        archive.write(built("libfill.so"), "_C.so")
    document = inspect.json(tmp_path / "many.whl", "--gpu", "86")
    assert (len(document["files"]), document["errors"]) == (1, [])


def test_damaged_wheels(inspect, wheel):
    whole = wheel.read_bytes()
    assert "TMPDIR" in inspect(wheel, "--gpu", "86", TMPDIR="/no/such/folder").stderr
    wheel.write_bytes(whole[:-100])
    assert "cut short" in inspect(wheel, "--gpu", "86").stderr
    wheel.write_bytes(whole.replace(b".address_size", b".address_SIZE"))
    document = inspect.json(wheel, "--gpu", "86")
    assert document["errors"] == [
        {"path": f"{wheel}/fast_ops/fill.ptx", "message": "damaged: its checksum is wrong"}
    ]
    assert len(document["files"]) == 1


@pytest.mark.parametrize("name", ["turing", "libfill.a", "zstd.fatbin", "family.cubin", "fill.ptx"])
@pytest.mark.parametrize("lost", [0.05, 0.4])
def test_a_file_that_was_cut_short(inspect, built, tmp_path, name, lost):
    whole = built(name).read_bytes()
    (tmp_path / name).write_bytes(whole[: int(len(whole) * (1 - lost))])
    result = inspect(tmp_path / name, "--gpu", "80")
    assert result.returncode == 2
    assert f"{name}: damaged: " in result.stderr
    assert "cut short" in result.stderr


def test_bad_input_does_not_hide_the_rest(inspect, built, tmp_path):
    (tmp_path / "empty").touch()
    (tmp_path / "run.sh").write_text("#!/bin/sh\n")
    os.mkfifo(tmp_path / "pipe")
    result = inspect(
        *(tmp_path / name for name in ("empty", "run.sh", "pipe", "absent")), built("turing"), "--gpu", "75"
    )
    assert result.returncode == 2
    for words in ("is empty", "is a script", "not a regular file", "No such file"):
        assert words in result.stderr
    assert "sm_75:  native" in result.stdout


def test_colour_only_on_a_terminal_and_names_stay_text(inspect, built, tmp_path):
    file = tmp_path / os.fsdecode(b"\x1b[2J\xff.ptx")
    shutil.copy(built("fill.ptx"), file)
    assert "\x1b" not in inspect(file, "--gpu", "75").stdout
    assert inspect.json(file, "--gpu", "75")["status"] == "cannot-run"
    reader, terminal = pty.openpty()
    subprocess.run(inspect.command(file, "--gpu", "75"), stdout=terminal, env=inspect.env)
    os.close(terminal)
    with open(reader, "rb", buffering=0) as screen:
        shown = b""
        while b"fix" not in shown:
            shown += screen.read(4096)
    assert b"\x1b[31mnot at all" in shown
    assert b"\x1b[2J" not in shown


def test_counts_agree_with_cuobjdump(inspect, built):
    cuobjdump = versus_cuobjdump.find_cuobjdump()
    assert cuobjdump, "run scripts/setup --tests"
    files = [built(name) for name in ("portable", "linked", "libfill.so", "libfill.a", "zstd.fatbin")]
    libraries = PROJECT_NVCC.resolve().parent.parent / "lib64"
    for file in [*files, libraries / "libcudadevrt.a", *libraries.glob("libcurand.so")]:
        theirs = versus_cuobjdump.their_counts(cuobjdump, file)
        assert theirs
        assert versus_cuobjdump.our_counts(inspect.cudatrace, file) == theirs, file
