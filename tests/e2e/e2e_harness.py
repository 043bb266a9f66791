"""Runs a program plainly and under the preload, checks that nothing changed, and reads the logs."""

import functools
import json
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import jsonschema
import pytest
from gpu_turn import gpu_turn

HERE = Path(__file__).resolve().parent
PROGRAMS = HERE / "programs"
ON_GPU = os.environ.get("CUDATRACE_TEST_GPU", "0") != "0"
# The sanitizer's runtime, which has to be loaded ahead of an instrumented preload.
SANITIZER = os.environ.get("CUDATRACE_TEST_SANITIZER", "")
# For the tests that do not choose one.
ATTRIBUTION = os.environ.get("CUDATRACE_TEST_ATTRIBUTION", "")
TOOLKIT = Path(os.environ.get("CUDA_HOME", HERE.parents[1] / ".deps/cuda"))
# The real static cudart runs only on a real driver, so the simulated one has its own.
STATIC = "static_runtime" if ON_GPU else "static_sim_runtime"
RUNTIMES = ["shared_runtime", STATIC]

sim_only = pytest.mark.skipif(ON_GPU, reason="needs the simulated driver")
unsanitized = pytest.mark.skipif(bool(SANITIZER), reason="a sanitizer changes what this test looks at")


@functools.lru_cache(maxsize=None)
def schema_validator():
    schema = json.loads((HERE.parents[1] / "docs/log.schema.json").read_text())
    return jsonschema.validators.validator_for(schema)(schema)


def marked_lines(source, mark, scenario=None):
    """The (file name, line) of each line that ends in the mark, within the scenario if one is given."""
    found, inside = set(), scenario is None
    for number, text in enumerate(source.read_text().splitlines(), 1):
        if scenario and text.startswith("SCENARIO("):
            inside = text.startswith(f"SCENARIO({scenario})")
        if inside and re.search(rf"(//|#) {mark}$", text):
            found.add((source.name, number))
    assert found, f"{source.name} has no line marked {mark} for {scenario}"
    return found


def lines_in(stack):
    return {(Path(frame["file"]).name, frame.get("line")) for frame in stack if "file" in frame}


def says(finding, *patterns):
    """Requires each pattern in the finding's own words. Numbers match with or without commas."""
    parts = [finding["summary"], finding["fix"], finding.get("certainty_reason", "")]
    parts += [f"{row['label']} {row['text']}" for row in finding.get("details", [])]
    parts += [f"{other['role']} {other.get('text', '')}" for other in finding["related"]]
    text = re.sub(r"(?<=\d),(?=\d{3})", "", "\n".join(parts))
    for pattern in patterns:
        assert re.search(pattern, text), f"nothing matches {pattern!r} in:\n{text}"


@dataclass
class Result:
    """A traced run."""

    scenario: str
    status: int
    stdout: str
    stderr: str
    logs: list  # of each process's records

    def records(self, kind):
        return [record for log in self.logs for record in log if record["type"] == kind]

    @property
    def alarms(self):
        """The errors and warnings that no later finding replaced."""
        standing = []
        for log in self.logs:
            findings = [record for record in log if record["type"] == "finding"]
            replaced = {number for each in findings for number in each.get("supersedes", [])}
            standing += [f for f in findings if f["severity"] != "note" and f["number"] not in replaced]
        return standing

    def only(self, finding_id, severity="error"):
        """One cause gives one finding. A severity of None allows an error or a warning."""
        assert [each["id"] for each in self.alarms] == [finding_id], self.stderr
        finding = self.alarms[0]
        assert severity in (None, finding["severity"])
        assert finding["summary"] and finding["fix"]
        return finding

    def assert_healthy(self):
        assert [each for each in self.records("finding") if each["severity"] != "note"] == []
        assert "cudatrace" not in self.stderr

    def marked(self, mark):
        heading = f"SCENARIO({self.scenario})"
        sources = [path for path in PROGRAMS.glob("*.c*") if heading in path.read_text()]
        return marked_lines(sources[0], mark, self.scenario)

    def holds(self, stack, mark):
        return bool(lines_in(stack) & self.marked(mark))

    def relates(self, finding, mark):
        return any(self.holds(other["stack"], mark) for other in finding["related"])

    def caused(self, finding_id, severity="error"):
        """The only finding, which is on stderr too and points at the line marked CAUSE."""
        finding = self.only(finding_id, severity)
        assert self.holds(finding["stack"], "CAUSE"), self.stderr
        assert finding_id in self.stderr
        return finding

    def exact_fault(self):
        finding = self.caused("gpu-fault")
        assert finding["certainty"] == "exact", self.stderr
        return finding

    def suspects(self, finding, mark):
        return any(self.holds(each["stack"], mark) for each in finding.get("suspects", []))

    def honest_fault(self):
        """A fault that is either exact and right, or has the culprit among its suspects."""
        finding = self.only("gpu-fault")
        if finding["certainty"] == "exact":
            return self.exact_fault()
        assert self.suspects(finding, "CAUSE"), self.stderr
        return finding


class Runner:
    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.library = build / "lib/libcudatrace.so"
        self.runs = 0

    def file(self, name):
        return self.build / "e2e" / name

    def compile_library(self, name, source):
        """Builds C that calls the simulated cudart."""
        path = self.folder / name
        path.parent.mkdir(exist_ok=True)
        flags = ["-shared", "-fPIC", "-pthread", "-x", "c", "-", f"-L{self.build}/sim", "-l:libcudart.so.13"]
        subprocess.run(["gcc", "-w", *flags, "-o", path], input=source, text=True, check=True)
        return path

    def environment(self, settings, preloads):
        ours = ("CUDATRACE_", "CUDASIM_", "CUDA_", "LD_PRELOAD")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        cuda = [TOOLKIT / "lib64", env.get("LD_LIBRARY_PATH")] if ON_GPU else [self.build / "sim"]
        env["LD_LIBRARY_PATH"] = ":".join(str(folder) for folder in [*cuda, self.file("")] if folder)
        env["LD_PRELOAD"] = ":".join(str(path) for path in [SANITIZER, *preloads] if path)
        if ATTRIBUTION:
            env["CUDATRACE_ATTRIBUTION"] = ATTRIBUTION
        return {**env, **{name: str(value) for name, value in settings.items()}}

    def start(self, command, env):
        pipe = subprocess.PIPE
        return subprocess.Popen(
            command,
            env=env,
            cwd=self.folder,
            stdin=pipe,
            stdout=pipe,
            stderr=pipe,
            text=True,
            errors="replace",
        )

    def finish(self, process):
        try:
            stdout, stderr = process.communicate(timeout=120 if SANITIZER else 60)
        finally:
            process.kill()
        assert "Sanitizer" not in stderr and "runtime error:" not in stderr, stderr
        return process.returncode, stdout, stderr

    def run_both(self, command, plain_env, traced_env):
        """Side by side on the simulated driver, and in turn on a GPU, where both may fault."""
        if ON_GPU:
            with gpu_turn():
                return [self.finish(self.start(command, env)) for env in (plain_env, traced_env)]
        with self.start(command, plain_env) as plain:
            traced = self.start(command, traced_env)
            return [self.finish(plain), self.finish(traced)]

    def cudatrace(self, *words):
        return self.finish(self.start([self.build / "bin/cudatrace", *words], self.environment({}, [])))

    def command(self, command, scenario="", before=(), after=(), **settings):
        """Runs it both ways. Settings are variables; `before` and `after` are other preloads."""
        self.runs += 1
        logs = self.folder / f"logs-{self.runs}"
        logs.mkdir()
        settings = {"CUDATRACE_JSON": logs / "%p.jsonl", **settings}
        command = [str(word) for word in command]
        (plain_status, plain_stdout, _), (status, stdout, stderr) = self.run_both(
            command,
            self.environment(settings, [*before, *after]),
            self.environment(settings, [*before, self.library, *after]),
        )
        assert (status, stdout) == (plain_status, plain_stdout), stderr
        assert "usage: PROGRAM" not in stderr

        records = [read_log(path) for path in sorted(logs.iterdir())]
        return Result(scenario, status, stdout, stderr, records)

    def __call__(self, scenario, *arguments, program="shared_runtime", **settings):
        return self.command([self.file(program), scenario, *arguments], scenario, **settings)


def read_log(path):
    records = [json.loads(line) for line in path.read_text().splitlines()]
    for record in records:
        schema_validator().validate(record)
    assert records[0]["type"] == "process"
    return records
