"""shim/explain touches no driver, state, lock or output."""

import re
import subprocess
from pathlib import Path

SOURCES = Path(__file__).resolve().parents[3] / "shim/explain"
PURE_HEADERS = {
    "base/edit_distance.h",
    "base/gpu.h",
    "base/text.h",
    "driver/call_traits.h",
    "driver/errors.h",
    "driver/objects.h",
    "report/finding.h",
}
# Wording, the table of errors, and what the compiler and the standard containers call.
PURE_SYMBOLS = re.compile(
    r"cudatrace::(explain::|stack::short_name|driver::(find_fault|is_\w+_error))"
    r"|cudatrace::(format_\w+|counted|clip|trim|split|join|lower_case|file_name|without_numbers)"
    r"|cudatrace::edit_distance"
    r"|(void |typeinfo for |vtable for |VTT for )?"
    r"(fmt::|std::(?!.*(stream|mutex|thread|chrono|filesystem|cout|cerr))|__cxxabiv1::)"
    r"|operator (new|delete)|_Unwind_Resume|__gxx_personality_v0|_GLOBAL_OFFSET_TABLE_|__stack_chk_fail"
    r"|__(a|t|ub)san_|__cxa_(?!guard|atexit)|__errno_location|__assert_fail|__libc_single_threaded"
    r"|((mem|str)[a-z]+|ldexpf?|localeconv|snprintf|abort)$"
)


def symbols(build, *flags):
    listing = subprocess.check_output(["nm", "-C", *flags, build / "shim/explain/libct_explain.a"], text=True)
    return set(re.findall(r"^[0-9a-f ]{16} (\w) (.*)", listing, re.MULTILINE))


def test_it_includes_only_values():
    included = {
        name for path in SOURCES.iterdir() for name in re.findall(r'#include "(.*)"', path.read_text())
    }
    assert {name for name in included if not name.startswith("explain/")} <= PURE_HEADERS


def test_it_calls_only_pure_functions(build):
    called = {name for _, name in symbols(build, "--undefined-only")}
    assert any("short_name" in name for name in called)
    assert sorted(name for name in called if not PURE_SYMBOLS.match(name)) == []


def test_it_keeps_nothing(build):
    assert [name for kind, name in symbols(build) if kind in "bB" and "cudatrace" in name] == []


def test_each_explainer_has_a_file_and_a_test():
    tests = "".join(path.read_text() for path in Path(__file__).parent.glob("*.cpp"))
    for name in re.findall(r"^CT_\w+\((\w+)\)", (SOURCES / "explainers.inc").read_text(), re.MULTILINE):
        assert (SOURCES / f"{name}.cpp").exists()
        assert re.search(rf"TEST(_F)?\({name.title().replace('_', '')},", tests), name
