#!/usr/bin/env python3
"""Generates the table of the functions of NVIDIA's libraries from their headers.

Its rows hold offsets into one text rather than pointers, so that loading it relocates nothing.
"""

from __future__ import annotations

import argparse
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from typing import Container

import library_facts as facts
from call_traits import matching
from calling_convention import FLOAT_REGISTERS, REGISTERS, Layout

ATTRIBUTE = re.compile(r'__attribute__\s*\(\((?:"[^"]*"|[^()"]|\((?:"[^"]*"|[^()"])*\))*\)\)')
PROTOTYPE = re.compile(rf"\b({'|'.join(facts.LIBRARIES)})\s+((?:__)?(?:cu|nccl|nv)\w+)\s*\(([^;{{}}]*)\)\s*;")
HANDLE = re.compile(r"typedef\s[^;{}]*?\*\s*(?:const\s+)?(\w+)\s*(?:\)\s*\([^;]*)?;")
ENUMERATION = re.compile(r"\benum\s*(\w*)\s*\{([^}]*)\}\s*(\w*)")
ALIAS = re.compile(r"typedef\s+(?:enum\s+)?(\w+)\s+(\w+)\s*;")

# The Kind enumeration of shim/evidence/library_api.h, by the type of a parameter that is passed by value.
KINDS = {
    "integer": r"int|int32_t|cusolver_int_t|cufftHandle",
    "natural": r"unsigned( int)?|uint32_t",
    "wide": r"int64_t|long( long)?( int)?",
    "size": r"size_t|uint64_t|unsigned long long",
    "letter": r"signed char",
    "single": r"float",
    "real": r"double",
    "stream": r"cudaStream_t",
}
FLOATS_OF_STRUCT = {"cuComplex": 1, "cuDoubleComplex": 2}
WORDS_OF_STRUCT = {"ncclUniqueId": 16}


@dataclass
class Parameter:
    name: str
    type: str
    kind: str
    place: int


@dataclass
class Function:
    library: str
    parameters: list[Parameter]
    layout: Layout


class Headers:
    """The declarations in one folder of headers."""

    def __init__(self, compiler: str, folder: Path, cuda: Path) -> None:
        source = "".join(f"#include <{name}>\n" for name in facts.HEADERS if (folder / name).exists())
        command = [compiler, "-E", "-P", "-w", "-x", "c", f"-I{folder}", f"-I{cuda}", "-"]
        text = subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout
        self.text = ATTRIBUTE.sub("", text) + facts.MORE_PROTOTYPES
        self.handles = set(HANDLE.findall(self.text))
        self.enumerations = {
            name: body for tag, body, alias in ENUMERATION.findall(self.text) for name in (tag, alias) if name
        }
        for original, alias in ALIAS.findall(self.text):
            if original in self.enumerations:
                self.enumerations[alias] = self.enumerations[original]

    def enumerators(self, name: str) -> dict[int, str]:
        """The first name of each value."""
        values: dict[str, int] = {}
        value = -1
        for item in filter(str.strip, self.enumerations[name].split(",")):
            label, _, expression = map(str.strip, item.partition("="))
            expression = re.sub(r"\b(\d\w*?)[uUlL]+\b", r"\1", expression)
            if "sizeof" in expression:
                break
            value = eval(expression, {"__builtins__": {}}, values) if expression else value + 1
            values[label] = value
        return {value: label for label, value in reversed(values.items())}

    def parameter(self, declaration: str, layout: Layout) -> Parameter:
        *words, name = re.findall(r"[A-Za-z_]\w*", re.sub(r"\[.*\]", "", declaration))
        base = " ".join(word for word in words if word not in ("const", "struct", "enum"))
        if stars := declaration.count("*") + declaration.count("["):
            return Parameter(name, base + "*" * stars, "pointer", layout.add_words(1))
        if base in WORDS_OF_STRUCT:
            return Parameter(name, base, "opaque", layout.add_words(WORDS_OF_STRUCT[base]))
        kinds = matching(KINDS, base)
        if base in FLOATS_OF_STRUCT or kinds in (["single"], ["real"]):
            place = layout.floats
            for _ in range(FLOATS_OF_STRUCT.get(base, 1)):
                layout.add_float()
            return Parameter(name, base, kinds[0] if kinds and place < FLOAT_REGISTERS else "opaque", place)
        kinds += ["enumeration"] * (base in self.enumerations) + ["handle"] * (base in self.handles)
        if not kinds:
            raise ValueError(f"how is `{declaration}` passed?")
        return Parameter(name, base, kinds[0], layout.add_words(1))

    def functions(self, only: Container[str] | None = None) -> dict[str, Function]:
        found = {}
        for returned, name, listed in PROTOTYPE.findall(self.text):
            # nvJitLink exports each function again for every release, as __nvJitLinkCreate_12_4.
            bare = re.sub(r"^__(nvJitLink[A-Za-z]+)_.*", r"\1", name)
            if only is not None and bare not in only:
                continue
            # A callback that is declared in place is just a pointer to us.
            plain = re.sub(r"\(\s*\*\s*(\w+)\)\s*\([^)]*\)", r"*\1", listed)
            layout = Layout()
            declarations = [each for each in plain.split(",") if each.strip() not in ("", "void")]
            parameters = [self.parameter(each, layout) for each in declarations]
            found[bare] = Function(facts.LIBRARIES[returned], parameters, layout)
        return found


def table(headers: Headers) -> str:
    functions = dict(sorted(headers.functions().items()))
    offsets: dict[str, int] = {}
    length = 0

    def text(string: str) -> int:
        nonlocal length
        if string not in offsets:
            offsets[string] = length
            length += len(string) + 1
        return offsets[string]

    # Parameters come first, since their offsets have 16 bits.
    every = [each for function in functions.values() for each in function.parameters]
    parameters = [f"{{{text(p.name)}, {text(p.type)}, Kind::{p.kind}, {p.place}}}," for p in every]
    types = sorted({each.type for each in every if each.kind == "enumeration"} | set(facts.LIBRARIES))
    enumerators = [
        f"{{{text(name)}, {text(label)}, {value}}},"
        for name in types
        for value, label in headers.enumerators(name).items()
    ]
    rows, first = [], 0
    for name, each in functions.items():
        duty = next(iter(matching(facts.DUTIES, name)), "none")
        if duty == "none" and any(p.name == "algo" for p in each.parameters):
            duty = "takes_algorithm"
        words = REGISTERS + each.layout.stack
        rows.append(f"{{{text(name)}, {first}, {len(each.parameters)}, {words}, "
                    f"Library::{each.library}, Duty::{duty}}},")  # fmt: skip
        first += len(each.parameters)
    lines = ['#include "evidence/library_api.h"', '#include "state/library_call.h"']
    most = REGISTERS + max(each.layout.stack for each in functions.values())
    lines += [f"static_assert({most} <= cudatrace::state::LibraryRecord().words.size());"]
    lines += ["namespace cudatrace::evidence::library {"]
    lines += ["const char kText[] =", *(f'"{string}\\0"' for string in offsets), ";"]
    lines += ["const Parameter kParameters[] = {", *parameters, "};"]
    for name, items in (("Function", rows), ("Enumerator", enumerators)):
        lines += [f"constexpr {name} k{name}s[] = {{", *items, "};"]
        lines += [f"std::span<const {name}> {name.lower()}s() {{ return k{name}s; }}"]
    return "\n".join([*lines, "}", ""])


def print_changes(newest: Headers, older: Headers) -> None:
    functions = newest.functions()
    for name, old in older.functions(functions).items():
        before, now = ([(p.kind, p.place) for p in f.parameters] for f in (old, functions[name]))
        if before != now:
            print(name, *(f"{p.type} {p.name}," for p in old.parameters))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", default="cc")
    parser.add_argument("--include", type=Path, required=True, help="the newest headers of the libraries")
    parser.add_argument("--cuda", type=Path, required=True, help="the newest CUDA headers")
    choice = parser.add_mutually_exclusive_group(required=True)
    choice.add_argument("--out", type=Path)
    choice.add_argument("--older", type=Path, help="list the functions that these headers declare otherwise")
    options = parser.parse_args()

    newest = Headers(options.compiler, options.include, options.cuda)
    if options.older:
        print_changes(newest, Headers(options.compiler, options.older, options.cuda))
    else:
        options.out.write_text(table(newest))


if __name__ == "__main__":
    main()
