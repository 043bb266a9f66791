"""Logs open as people keep them, and the files beside them are left alone."""

import gzip
import io
import json
import lzma
import stat
import tarfile

import pytest
from made_up_logs import Process
from report_harness import HERE

SAMPLE = HERE / "format-1.jsonl"
WHOLE = SAMPLE.read_bytes()
LINES = WHOLE.splitlines(keepends=True)


def tarred(content):
    packed = io.BytesIO()
    with tarfile.open(fileobj=packed, mode="w:gz") as archive:
        member = tarfile.TarInfo("logs/a.jsonl")
        member.size = len(content)
        archive.addfile(member, io.BytesIO(content))
    return packed.getvalue()


def pieces(size):
    return {f"x{at // size:03}": WHOLE[at : at + size] for at in range(0, len(WHOLE), size)}


FORMS = {
    "gzipped": {"a.jsonl.gz": gzip.compress(WHOLE)},
    "in a tarball": {"logs.tgz": tarred(WHOLE)},
    "in subfolders": {"node1/gpu/a.jsonl": WHOLE},
    "renamed": {"Copy of log (1).TXT": WHOLE},
    "split by lines": {f"part{n}": line for n, line in enumerate(LINES)},
    "split by bytes": pieces(1000),
    "split into scraps": pieces(97),
    "rotated": {
        "log": b"".join(LINES[9:]),
        "log.1": b"".join(LINES[4:9]),
        "log.2.gz": gzip.compress(b"".join(LINES[:4])),
    },
    "copied twice": {"a.jsonl": WHOLE, "old/a.jsonl": WHOLE.replace(b"\n", b"\r\n")},
    "beside a shorter copy": {"a.jsonl": b"".join(LINES[:2]), "b.jsonl": WHOLE},
    "padded": {"a.jsonl": b"\0" * (2 << 20) + WHOLE.replace(b"\n", b"\n\0\0\0") + b"\0" * 5000},
    "among other output": {"slurm.out": b"{'loss': 1}\n" + WHOLE.replace(b"\n", b"\n{'step': 2} ")},
}


def keep(shell, files):
    for name, content in files.items():
        (shell.folder / "kept" / name).parent.mkdir(parents=True, exist_ok=True)
        (shell.folder / "kept" / name).write_bytes(content)


@pytest.mark.parametrize("form", FORMS)
def test_each_command_reads_the_same(shell, form):
    keep(shell, FORMS[form])
    for command in (["report"], ["calls", "--list"], ["timeline"]):
        result = shell.cudatrace(*command, "kept")
        assert (result.stdout, result.stderr) == (shell.cudatrace(*command, SAMPLE).stdout, "")
    assert shell.cudatrace("diff", SAMPLE, "kept").returncode == 0


def test_links_to_folders_are_followed_once(shell):
    keep(shell, {"node1/a.jsonl": WHOLE})
    (shell.folder / "links").mkdir()
    (shell.folder / "links/node1").symlink_to("../kept/node1")
    (shell.folder / "links/loop").symlink_to(".")
    assert shell.report("links") == shell.report(SAMPLE)


def test_other_files_are_named_and_do_not_count(shell):
    files = {
        "chats.jsonl": b'{"type":"message","pid":7,"text":"private"}\n{"cut',
        "weights.bin": bytes(range(256)),
    }
    keep(shell, {**files, "a.jsonl": Process().exit().text().encode()})
    result = shell.cudatrace("report", "kept")
    assert result.stdout.startswith("## No CUDA error or warning") and "private" not in result.stdout
    assert all(f"passing over kept/{name}" in result.stderr for name in files)


@pytest.mark.parametrize(
    "name, content",
    [
        ("b.jsonl.xz", lzma.compress(WHOLE)),
        ("b.jsonl", WHOLE.decode().encode("utf-16")),
        ("b.jsonl", b""),
        ("b.jsonl", b"\0" * 4096),
        ("b.jsonl.gz", gzip.compress(Process(1).exit().text().encode())[:-20]),
        ("b.jsonl", Process(1).exit().text().partition("\n")[2].encode()),
        ("b.jsonl", Process(1).add("summary", calls=1, launches=0, records=2).text().encode()),
    ],
    ids=["xz", "UTF-16", "empty", "zeroed", "cut gzip", "no start", "no middle"],
)
def test_a_log_that_cannot_be_read_whole_is_no_all_clear(shell, name, content):
    keep(shell, {name: content, "a.jsonl": Process().exit().text().encode()})
    report = shell.report("kept")
    assert "No CUDA error" not in report and "This report is incomplete" in report
    assert json.loads(shell.report("kept", "--json"))["complete"] is False


def test_a_huge_foreign_object_is_refused(shell):
    """In quadratic time this would outlast the harness."""
    keys = ["type", "pid", "process", "time_ns", *range(1_000_000)]
    (shell.folder / "vocabulary.json").write_text(json.dumps(dict.fromkeys(keys, 1)))
    result = shell.cudatrace("report", "vocabulary.json")
    assert result.returncode == 2 and "no cudatrace records" in result.stderr


@pytest.mark.parametrize("name", ["kept/{}.gz", "kept/elsewhere/recorder"])
def test_the_flight_file_is_found_too(shell, name):
    shell.steps("begin", "enter=cuStreamSynchronize", "raise=9", CUDATRACE_FLIGHT_RECORDER=1)
    [flight] = shell.folder.glob("*.flight")
    keep(shell, {"renamed": (shell.folder / "log.jsonl").read_bytes(), "elsewhere/x": b"x"})
    (shell.folder / name.format(flight.name)).write_bytes(gzip.compress(flight.read_bytes()))
    assert "cuStreamSynchronize had not returned" in shell.report("kept")


@pytest.mark.parametrize("command", [["report"], ["report", "--json"], ["timeline"]])
def test_only_an_earlier_result_is_replaced(shell, command):
    for _ in range(2):
        assert shell.cudatrace(*command, SAMPLE, "--out", "result").returncode == 0
    (shell.folder / "notes.md").write_text("mine")
    result = shell.cudatrace(*command, SAMPLE, "--out", "notes.md")
    assert result.returncode == 2 and "no earlier result" in result.stderr
    assert (shell.folder / "notes.md").read_text() == "mine"


def test_run_leaves_the_files_of_the_user_alone(shell):
    (shell.folder / "log-train.jsonl").write_text('{"loss": 1}\n')
    (shell.folder / "old.jsonl").write_bytes(WHOLE)
    result = shell.cudatrace(
        "run", "--out", ".", "--", "sh", "-c", f"echo mine >report.md; {shell.reporter} begin"
    )
    assert (shell.folder / "report.md").read_text() == "mine\n" and "report-2.md" in result.stderr
    assert (shell.folder / "report-2.md").read_text().startswith("## No CUDA error or warning")


def test_only_what_is_masked_is_readable_by_others(shell):
    run = ["run", "--out", "out", "--log", "text.log", "--", shell.reporter, "error=x", "raise=9"]
    assert "only the report is masked and fit to share" in shell.cudatrace(*run, umask=0).stderr
    shell.cudatrace("timeline", "out", "--out", "timeline.json", umask=0)
    shell.cudatrace("report", "out", "--no-redact", "--out", "plain.md", umask=0)
    modes = {path.name: stat.S_IMODE(path.stat().st_mode) for path in shell.folder.rglob("*.*")}
    assert (modes.pop("report.md"), list(modes.values())) == (0o666, [0o600] * 6)
