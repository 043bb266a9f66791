"""The rules of calls, on the evidence that record_refusals.py took from gpu/rejected on a real GPU."""

import gzip
import json
import re
import subprocess
from pathlib import Path

import pytest
from refusals import CASES, FOLDER, read_table

HERE = Path(__file__).resolve().parent
NOT_CUDAS_ERROR = 999


def evidence_of(runtime):
    return json.loads(gzip.decompress((HERE / f"refusals/{runtime}.json.gz").read_bytes()))


def explain(build, evidence):
    """The finding for each case."""
    lines = "".join(json.dumps(each) + "\n" for each in evidence.values())
    output = subprocess.check_output([build / "tests/recorded/explain_evidence"], input=lines, text=True)
    return dict(zip(evidence, map(json.loads, output.splitlines())))


def is_vague(finding):
    return bool(re.search("failed with|refused with|was refused:", finding["summary"]))


def test_every_case_is_expected_and_recorded():
    written = [
        name for path in FOLDER.glob("*.c*") for name in re.findall(r"REFUSED\(\s*(\w+)", path.read_text())
    ]
    assert sorted(written) == sorted(CASES) == sorted(evidence_of("shared"))
    assert set(evidence_of("static")) == {case.name for case in CASES.values() if case.runs == "both"}


def test_each_is_told_with_its_value_and_rule(build):
    findings = explain(build, evidence_of("shared"))
    told = {name: (each["id"], each["summary"]) for name, each in findings.items()}
    assert {name: told[name] for name, case in CASES.items() if not case.is_said_in(told[name][1])} == {}
    assert {name: each[0] for name, each in told.items()} == {name: case.id for name, case in CASES.items()}


@pytest.mark.parametrize("runtime", ["shared", "static"])
def test_each_has_a_cause_and_names_its_place(build, runtime):
    evidence = evidence_of(runtime)
    for name, finding in explain(build, evidence).items():
        assert finding["id"] == CASES[name].id and not is_vague(finding), name
        assert (
            evidence[name]["failure"]["site"]["place"] in finding["fix"] or finding["id"] == "out-of-memory"
        ), name


def test_no_rule_is_blamed_for_another_error(build):
    evidence = evidence_of("shared")
    for each in evidence.values():
        each["failure"].update(code=NOT_CUDAS_ERROR, shortage=None, verdict=None)
    assert [name for name, finding in explain(build, evidence).items() if not is_vague(finding)] == []


def test_the_manual_has_the_count_of_conditions_with_a_cause():
    """A condition is shown by a case, a scenario or a unit test, for one of the calls that share its rule."""
    sources = [path.read_text() for path in HERE.parent.rglob("*") if path.suffix in (".cpp", ".cu")]
    tests = {
        name for text in sources for name in re.findall(r"^(?:SCENARIO\(|TEST\w*\(\w+, )(\w+)", text, re.M)
    }
    rows = read_table("conditions.tsv")
    assert {row["shown_by"] for row in rows} - {"-"} <= tests | set(CASES)
    pairs = [(call, row["shown_by"] != "-") for row in rows for call in row["calls"].split()]
    calls = {call for call, _ in pairs}
    some = {call for call, shown in pairs if shown}
    whole = calls - {call for call, shown in pairs if not shown}
    manual = " ".join((HERE.parents[1] / "docs/rejected-calls.md").read_text().split())
    assert f"{sum(shown for _, shown in pairs)} of the {len(pairs)} conditions" in manual
    assert f"{len(some)} of the {len(calls)} calls" in manual
    assert f"{len(whole)} get one for all" in manual
