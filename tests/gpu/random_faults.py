"""Runs seeded random programs, each with one planted fault, and judges what the preload says of it.

Exits with 1 on a wrong `exact`, or if the culprit is not among the suspects.
"""

import argparse
import contextlib
import json
import os
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

TESTS = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(TESTS))  # pytest does the same, but this file also runs by itself

from gpu_runs import has_marked_line, run  # noqa: E402
from gpu_turn import gpu_turn  # noqa: E402
from nvcc import compile_program  # noqa: E402

SOURCES = TESTS / "gpu/random_program"
PLANTED = "store_after<Planted>"
PATIENCE_SECONDS = 40


@dataclass
class Outcome:
    seed: int
    planted: dict
    problem: str = ""
    suspects: int = 0  # 0 if exact
    report: str = ""
    first: bool = False  # the culprit is exact, or heads the suspects

    @property
    def exact(self):
        return not self.problem and not self.suspects

    @property
    def group(self):
        place = "in a graph" if self.planted["replay"] else "launched directly"
        if self.planted["threads"] > 1:
            return f"{place}, several threads"
        return f"{place}, {'several streams' if self.planted['streams'] > 1 else 'one stream'}"


def is_planted(work):
    return PLANTED in (work.get("kernel") or "")


def problem_with(alarms, planted):
    """What is wrong with a run's errors and warnings, or an empty string."""
    if [alarm["id"] for alarm in alarms] != ["gpu-fault"]:
        return f"expected one gpu-fault, got {[alarm['id'] for alarm in alarms]}"
    (finding,) = alarms
    if finding.get("certainty") != "exact":
        return "" if any(map(is_planted, finding.get("suspects", []))) else "the culprit is not a suspect"
    if not is_planted(finding):
        return f"wrong exact: {finding.get('kernel') or finding['summary']}"
    replay = finding.get("configuration", {}).get("replay", 0)
    if replay != planted["replay"]:
        return f"wrong exact: replay {replay}"
    if not any(has_marked_line(finding["stack"], source) for source in SOURCES.iterdir()):
        return "wrong exact: the stack lacks the line that made the kernel"
    return ""


class RandomPrograms:
    def __init__(self, library, folder, simulation=None, attribution="auto"):
        """`simulation` is the folder of the simulated driver, or None for the GPU."""
        self.library, self.folder = library, folder
        self.jobs = os.cpu_count() if simulation else 1
        self.turn = contextlib.nullcontext if simulation else gpu_turn
        self.arguments = ["simulated"] if simulation else []
        self.env = {"LD_LIBRARY_PATH": simulation} if simulation else {}
        self.env["CUDATRACE_ATTRIBUTION"] = attribution
        flags = ["-g", "-cudart", "shared", "-arch=sm_90" if simulation else "-arch=native"]
        self.program = compile_program(SOURCES / "program.cu", folder / "program", *flags)

    def try_seed(self, seed):
        command = [self.program, seed, *self.arguments]
        env = {"CUDATRACE_HANG_SECONDS": PATIENCE_SECONDS / 2, **self.env}
        try:
            traced = run(command, self.folder / f"traced{seed}", self.library, env, PATIENCE_SECONDS)
        except subprocess.TimeoutExpired as stopped:
            report = (stopped.stderr or b"").decode(errors="replace")
            return Outcome(seed, {}, "the program did not end", report=report)
        if traced.status != 0:
            plain = run(command, self.folder / f"plain{seed}", None, self.env, PATIENCE_SECONDS)
            problem = f"exit status {traced.status}, and {plain.status} without the preload"
            return Outcome(seed, {}, problem, report=traced.stderr)
        planted, alarms = json.loads(traced.stdout), traced.standing_alarms
        suspects = sum(
            len(alarm.get("suspects", [])) for alarm in alarms if alarm.get("certainty") != "exact"
        )
        problem = problem_with(alarms, planted)
        first = not problem and (not suspects or is_planted(alarms[0]["suspects"][0]))
        return Outcome(seed, planted, problem, suspects, traced.stderr, first)

    def try_seeds(self, seeds, seconds=float("inf")):
        """Prints failures as they come, the first few with their report, and then the shares.

        Stops at a program that hangs or fails, since the GPU may then be in trouble.
        """
        deadline, outcomes, stopped = time.monotonic() + seconds, [], threading.Event()

        def try_unless_over(seed):
            if stopped.is_set() or time.monotonic() >= deadline:
                return None
            with self.turn():
                outcome = self.try_seed(seed)
            if not outcome.planted:
                stopped.set()
            return outcome

        with ThreadPoolExecutor(self.jobs) as pool:
            for outcome in filter(None, pool.map(try_unless_over, seeds)):
                outcomes.append(outcome)
                if outcome.problem:
                    print(f"FAIL seed {outcome.seed} {outcome.planted}: {outcome.problem}", flush=True)
                    if sum(bool(other.problem) for other in outcomes) <= 3:
                        print(outcome.report[:2500], flush=True)
        judged = [outcome for outcome in outcomes if outcome.planted]
        for group in sorted({outcome.group for outcome in judged}):
            print_share(group, [outcome for outcome in judged if outcome.group == group])
        print_share("all", outcomes)
        return outcomes


def print_share(label, outcomes):
    exact = sum(outcome.exact for outcome in outcomes)
    first = sum(outcome.first for outcome in outcomes)
    failed = sum(bool(outcome.problem) for outcome in outcomes)
    lists = sorted(outcome.suspects for outcome in outcomes if outcome.suspects) or [0]
    print(
        f"{label:<36}{len(outcomes):4} runs, {failed} failed, {exact} exact ({exact / len(outcomes):.0%}), "
        f"{first} exact or first ({first / len(outcomes):.0%}); "
        f"suspects: median {lists[len(lists) // 2]}, most {lists[-1]}"
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--library", type=Path, default=TESTS.parent / "dist/lib/libcudatrace.so")
    parser.add_argument("--simulation", type=Path, help="folder of the simulated driver; default: the GPU")
    parser.add_argument("--attribution", choices=["auto", "markers"], default="auto")
    parser.add_argument("--seed", type=int, default=1, help="the first seed")
    parser.add_argument("--runs", type=int, default=200)
    parser.add_argument("--seconds", type=float, default=float("inf"), help="begin no run after this long")
    parser.add_argument("--json", type=Path, help="also write each run's outcome and report here")
    options = parser.parse_args()
    if not options.library.is_file():
        parser.error(f"{options.library} does not exist; scripts/build makes it")
    if min(options.runs, options.seconds) < 1:
        parser.error("--runs and --seconds must be at least 1")
    with tempfile.TemporaryDirectory() as folder:
        simulation = options.simulation and options.simulation.resolve()
        programs = RandomPrograms(options.library.resolve(), Path(folder), simulation, options.attribution)
        seeds = range(options.seed, options.seed + options.runs)
        outcomes = programs.try_seeds(seeds, options.seconds)
    if options.json:
        options.json.write_text(json.dumps([vars(outcome) for outcome in outcomes], indent=1))
    return int(any(outcome.problem for outcome in outcomes))


if __name__ == "__main__":
    sys.exit(main())
