"""What is no sound snapshot is refused with its cause, before the driver is loaded."""

import os

import pytest
from snapshot_files import BASE, MIB, frame, launch, mapping, words, write

STORE = launch("store", BASE, 1 << 34)
GIB = 1 << 30
FILES = ["manifest.zst", "code.zst", "memory.zst"]


@pytest.fixture
def refusal(replay):
    def run(*arguments):
        # A replay that got as far as the driver would end with 3.
        result = replay(*arguments, CUDASIM_INIT_ERROR=100)
        assert result.returncode == 2 and result.stdout.count("\n") == 1
        return result.stdout

    return run


@pytest.fixture
def sound(tmp_path):
    return write(tmp_path / "snapshots/one", [STORE], memory={BASE: words(1, 2, 3)})


def regions(*pairs):
    return [{"address": address, "bytes": size} for address, size in pairs]


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format": 2, "launches": None}, "has format 2, and this cudatrace reads up to 1; install a newer"),
        ({"format": "1"}, 'no valid "format"'),
        ({"launches": []}, "no launch"),
        ({"launches": [STORE] * 65}, "too large: it has 65 launches, and the limit is 64"),
        ({"launches": [STORE | {"module": 1}]}, "module that is not there"),
        ({"launches": [STORE | {"module": -1}]}, 'no valid "module"'),
        ({"launches": [STORE | {"kernel": "a\0b"}]}, "no usable name"),
        ({"launches": [STORE | {"grid": [1, 0, 1]}]}, "no threads"),
        ({"launches": [STORE | {"grid": [1, 1]}]}, 'no valid "grid"'),
        ({"launches": [STORE | {"block": [1 << 32, 1, 1]}]}, 'no valid "block"'),
        ({"launches": [STORE | {"arguments": "0g"}]}, 'no valid "arguments"'),
        ({"launches": [STORE | {"arguments": "00" * 40_000}]}, "too large: it has 40,000 bytes of arguments"),
        ({"mappings": [mapping(), mapping(BASE + MIB)]}, "two of its mappings overlap"),
        ({"mappings": [mapping((1 << 64) - MIB)]}, "outside the address space"),
        ({"mappings": [mapping(size=(1 << 64) - 1)]}, "outside the address space"),
        ({"mappings": [mapping(size=1e30)]}, 'no valid "bytes"'),
        ({"mappings": [mapping(kind="../../etc")]}, 'no valid "kind"'),
        ({"mappings": [mapping(1 << 41, 1 << 41)]}, "bytes of mapped memory"),
        ({"regions": regions((BASE, 16), (BASE + 8, 16))}, "two of its regions overlap"),
        ({"regions": regions((BASE + MIB, 2 * MIB))}, "a region lies outside the mappings"),
        ({"regions": regions((BASE, 8))}, "memory.zst holds less than the manifest says"),
        (
            {"regions": regions((BASE, 65 * GIB)), "mappings": [mapping(size=65 * GIB)]},
            "bytes of saved memory",
        ),
        ({"regions": [{}] * 70_000}, 'too large: it has 70,000 entries in "regions"'),
        ({"parts": [0, 2 * GIB]}, "too large"),
        ({"parts": [0, GIB]}, "code.zst holds less than the manifest says"),
        ({"parts": [0]}, 'no valid "parts"'),
        ({"code": {"checksum": 1}}, "code.zst does not end with the checksum"),
    ],
)
def test_a_manifest_that_breaks_a_rule(refusal, tmp_path, changes, cause):
    changes = dict(changes)
    launches = changes.pop("launches", [STORE])
    assert cause in refusal(write(tmp_path / "one", launches, portable=b"ptx", **changes))


@pytest.mark.parametrize("name", FILES)
@pytest.mark.parametrize("damage", ["missing", "empty", "cut", "longer", "link", "pipe", "folder"])
def test_a_damaged_file_is_named(refusal, sound, tmp_path, name, damage):
    path = sound / name
    data = path.read_bytes()
    path.rename(tmp_path / "elsewhere")
    {
        "missing": lambda: None,
        "empty": path.touch,
        "cut": lambda: path.write_bytes(data[: len(data) // 2]),
        "longer": lambda: path.write_bytes(data + data),
        "link": lambda: path.symlink_to(tmp_path / "elsewhere"),
        "pipe": lambda: os.mkfifo(path),
        "folder": path.mkdir,
    }[damage]()
    assert f"{sound} is damaged: {name} " in refusal(sound.parent)


def test_memory_is_unpacked_no_further_than_the_manifest_says(refusal, tmp_path):
    folder = write(tmp_path / "one", [STORE], memory={BASE: words(1)}, packed=frame(16 * GIB))
    assert "memory.zst holds more than the manifest says" in refusal(folder)


@pytest.mark.parametrize(
    ("manifest", "cause"),
    [
        (frame(16 * GIB), "too large: its manifest is over the limit of 32 MiB"),
        (frame(b"[" * MIB), "nested too deeply"),
        (frame(b"[" + b"0," * 4 * MIB), "values in its manifest"),
        (frame(b"{"), "not a JSON object"),
        (b"text", "does not unpack"),
    ],
    ids=["bomb", "deep", "wide", "broken", "unpacked"],
)
def test_a_hostile_manifest(refusal, sound, manifest, cause):
    (sound / "manifest.zst").write_bytes(manifest)
    assert cause in refusal(sound)


def test_a_huge_sparse_file_is_not_read_through(refusal, sound):
    (sound / "manifest.zst").write_bytes(frame()[:-3])
    os.truncate(sound / "manifest.zst", 500 * GIB)
    assert "manifest.zst is larger than what it holds" in refusal(sound)


def test_paths_that_are_no_snapshot(refusal, tmp_path):
    folder = tmp_path / "snapshots"
    assert "does not exist" in refusal(folder)
    folder.mkdir()
    assert "holds no snapshot" in refusal(folder)
    write(folder / "host-1.unfinished-abcdef", [STORE])
    assert "only an unfinished snapshot" in refusal(folder)
    (tmp_path / "snapshot.tar").touch()
    assert "unpack it first" in refusal(tmp_path / "snapshot.tar")


def test_a_bad_timeout(refusal, sound):
    assert "--timeout takes" in refusal("--timeout", "0", sound)
