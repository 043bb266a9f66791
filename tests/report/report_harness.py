"""Runs the command and the `reporter` program, and reads what they wrote."""

import functools
import json
import os
import subprocess
from pathlib import Path

HERE = Path(__file__).resolve().parent
DOCS = HERE.parents[1] / "docs"


@functools.lru_cache(maxsize=None)
def validator():
    import jsonschema  # here, so that the GPU test runs on a machine that has only pytest

    return jsonschema.Draft202012Validator(json.loads((DOCS / "log.schema.json").read_text()))


def read_log(path):
    records = [json.loads(line) for line in path.read_text().splitlines()]
    for record in records:
        validator().validate(record)
    return records


def of_type(records, kind):
    return [record for record in records if record["type"] == kind]


class Shell:
    """Runs programs in a test's folder. Keywords in capitals are variables; the others go to subprocess."""

    def __init__(self, build, folder):
        self.build = build
        self.folder = folder
        self.command = build / "bin/cudatrace"
        self.reporter = build / "bin/reporter"

    def start(self, *words, **settings):
        ours = ("CUDATRACE_", "LD_PRELOAD", "RANK", "LOCAL_RANK", "SLURM_", "OMPI_", "PMI_")
        env = {name: value for name, value in os.environ.items() if not name.startswith(ours)}
        env.update({name: str(value) for name, value in settings.items() if name.isupper()})
        options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True, "errors": "replace"}
        options.update({name: value for name, value in settings.items() if not name.isupper()})
        return subprocess.Popen([str(word) for word in words], env=env, cwd=self.folder, **options)

    def run(self, *words, feed=None, **settings):
        with self.start(*words, stdin=subprocess.PIPE, **settings) as process:
            try:
                stdout, stderr = process.communicate(feed, timeout=240)
            finally:
                process.kill()
        return subprocess.CompletedProcess(words, process.returncode, stdout, stderr)

    def cudatrace(self, *words, **settings):
        return self.run(self.command, *words, **settings)

    def steps(self, *steps, **settings):
        """Runs `reporter`, with log.jsonl as its JSON log unless the settings name another."""
        return self.run(self.reporter, *steps, **{"CUDATRACE_JSON": "log.jsonl", **settings})

    def log(self, name="log.jsonl"):
        return read_log(self.folder / name)

    def report(self, *words):
        result = self.cudatrace("report", *words)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def write_logs(self, processes, name="logs"):
        folder = self.folder / name
        folder.mkdir()
        for number, process in enumerate(processes):
            (folder / f"{number}.jsonl").write_text(process.text())
        return folder
