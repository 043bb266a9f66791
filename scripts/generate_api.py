#!/usr/bin/env python3
"""Generates the table of CUDA entry points, and their exported stubs, from CUDA's headers.

Writes api_table.cpp (names, traits and parameters), views.inc (typed arguments), stubs.inc (one line for each
stub, in terms of the macros of shim/processor/stubs_x86_64.S) and exports.map (the linker's version script).
"""

from __future__ import annotations

import argparse
import re
import subprocess
from dataclasses import dataclass, field
from pathlib import Path

import call_traits
from calling_convention import Layout
from generate_views import views

# The order is that of the Route enumeration in shim/interpose/api.h.
UNVERSIONED = "CUDATRACE"
RUNTIME_VERSIONS = [f"libcudart.so.{each}" for each in ("10.0", "10.1", "10.2", "11.0", "12", "13")]
LOOKED_UP_ROUTES = 2

# These need graphics headers that may not be installed, so their includes are dropped.
DRIVER_EXTRAS = ["cudaProfiler.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h"]
RUNTIME_EXTRAS = ["cuda_profiler_api.h", "cuda_gl_interop.h", "cuda_egl_interop.h", "cuda_vdpau_interop.h"]
MODES = [[], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"], ["-D__CUDA_API_VERSION_INTERNAL"]]

# The Family enumeration of shim/driver/status.h, by return type.
FAMILIES = {"CUresult": "driver", "cudaError_t": "runtime"}
STRUCT_WORDS = {
    "dim3": 2,
    "cudaExtent": 3,
    "cudaPitchedPtr": 4,
    "cudaIpcEventHandle_t": 8,
    "cudaIpcMemHandle_t": 8,
    "CUipcEventHandle": 8,
    "CUipcMemHandle": 8,
    "CUmemLocation": 1,
    "cudaMemLocation": 1,
}

PROTOTYPE = re.compile(rf"\b({'|'.join(FAMILIES)})\s+((?:__)?cu\w+)\s*\(([^;{{}}]*)\)\s*;")
HANDLE_TYPEDEF = re.compile(r"typedef\s[^;{}]*?\*\s*(\w+)\s*(?:\)\s*\([^;]*)?;")
WIDE = {"size_t", "long", "cuuint64_t", "uint64_t", "CUtexObject", "CUsurfObject", "cudaTextureObject_t",
        "cudaSurfaceObject_t", "CUmemGenericAllocationHandle", "CUgraphConditionalHandle",
        "cudaGraphConditionalHandle"}  # fmt: skip


@dataclass
class Parameter:
    name: str
    type: str
    kind: str
    word: int


@dataclass
class Function:
    name: str
    family: str
    parameters: list[Parameter]
    layout: Layout
    obsolete: bool  # the 32-bit interface of CUDA 3.1
    group: str = "none"
    places: list[int] = field(default_factory=list)

    @property
    def stack_words(self) -> int:
        """Our prototypes of cudart's private functions are incomplete."""
        return 0 if self.layout.is_short() and self.name[0] != "_" else self.layout.stack_words()

    @property
    def entrance(self) -> str:
        return "enter" if self.stack_words else "enter_short"

    @property
    def base(self) -> str:
        bare = re.sub(r"(_v\d+)?(_pt(sz|ds))?$", "", self.name)
        return bare[2:] if bare in ("__cudaLaunchKernel", "__cudaGetKernel") else bare

    @property
    def changed_in(self) -> str:
        """A function with a suffix such as _v2 has always had the same parameters."""
        return next(iter(call_traits.matching(call_traits.CHANGED_IN, self.name.split("_pt")[0])), "0")


def preprocess(compiler: str, include: Path, main: str, extras: list[str], mode: list[str]) -> str:
    texts = [(include / name).read_text(errors="replace") for name in extras if (include / name).exists()]
    source = f"#include <{main}>\n" + re.sub(r"^\s*#\s*(include|error).*", "", "\n".join(texts), flags=re.M)
    command = [compiler, "-E", "-P", "-w", "-x", "c", f"-I{include}", *mode, "-"]
    return subprocess.run(command, input=source, stdout=subprocess.PIPE, text=True, check=True).stdout


def kind_of(declaration: str, handles: set[str]) -> str:
    """The ParameterKind of shim/interpose/api.h."""
    words = set(re.findall(r"\w+", declaration)[:-1])
    stars = declaration.count("*") + declaration.count("[")
    address = bool(words & handles or "CUdeviceptr" in words)
    if stars == 1 and {"const", "char"} <= words:
        return "text"
    if stars and "const" not in words:
        if stars + address == 2:
            return "address_out"
        if stars == 1 and words & WIDE:
            return "size_out"
        if stars == 1 and words & {"int", "CUdevice"}:
            return "integer_out"
    if stars:
        return "address"
    if words & {"CUstream", "cudaStream_t"}:
        return "stream"
    if "cudaMemcpyKind" in words:
        return "direction"
    if address:
        return "address"
    if words & WIDE:
        return "size"
    return "natural" if words & {"unsigned", "cuuint32_t"} else "integer"


def lay_out(declarations: list[str], handles: set[str]) -> tuple[list[Parameter], Layout]:
    """Finds each parameter's place among a call's words. Floats are passed on, but left out here."""
    parameters = []
    layout = Layout()
    for declaration in declarations:
        *words, name = re.findall(r"[A-Za-z_]\w*", declaration)
        by_value = set() if "*" in declaration or "[" in declaration else set(words)
        if by_value & {"float", "double"}:
            layout.add_float()
            continue
        struct = next(iter(by_value & STRUCT_WORDS.keys()), "")
        kind = "dimensions" if struct == "dim3" else "opaque" if struct else kind_of(declaration, handles)
        written = re.sub(r"\b(struct|enum) |\s+(?=\*)", "", declaration[: declaration.rindex(name)]).strip()
        parameters.append(Parameter(name, written, kind, layout.add_words(STRUCT_WORDS.get(struct, 1))))
    return parameters, layout


def read_functions(text: str) -> dict[str, Function]:
    handles = set(HANDLE_TYPEDEF.findall(text)) | {"cudaStream_t"}
    functions = {}
    for returned, name, listed in PROTOTYPE.findall(text):
        # A callback that is declared in place is just a pointer to us.
        plain = re.sub(r"\(\s*\*\s*(\w+)\)\s*\([^)]*\)", r"*\1", listed)
        declarations = [each.strip() for each in plain.split(",") if each.strip() not in ("", "void")]
        parameters, layout = lay_out(declarations, handles)
        obsolete = "CUdeviceptr_v1" in listed or name == "cuMemGetInfo"
        functions[name] = Function(name, FAMILIES[returned], parameters, layout, obsolete)
    return functions


def parameter_row(parameter: Parameter) -> str:
    plain = parameter.kind in ("integer", "natural", "size", "address")
    role = next(iter(call_traits.matching(call_traits.ROLES, parameter.name) if plain else []), "none")
    named = next(iter(call_traits.matching(call_traits.OBJECTS, parameter.type)), "none")
    facts = f"ParameterKind::{parameter.kind}, Role::{role}, {parameter.word}, driver::Object::{named}"
    return f'{{"{parameter.name}", {facts}}},'


def table(functions: list[Function]) -> str:
    entries: list[str] = []
    parameters: list[str] = []
    for each in functions:
        stream = next((p.word for p in each.parameters if p.kind == "stream"), -1)
        per_thread = "true" if re.search(r"_pt(sz|ds)$", each.name) else "false"
        facts = [f'"{each.name}"', f'"{each.base}"', f"Family::{each.family}", f"Group::{each.group}",
                 len(parameters), len(each.parameters), f"{{{str(each.places)[1:-1]}}}", stream,
                 each.stack_words, each.changed_in, per_thread, call_traits.row(each.base)]  # fmt: skip
        entries.append(f"{{{', '.join(map(str, facts))}}},")
        parameters += map(parameter_row, each.parameters)
    lines = ['#include "interpose/hook.h"', "namespace cudatrace::interpose {"]
    lines += [
        "const Parameter kParameters[] = {",
        *parameters,
        "};",
        "const Entry kEntries[] = {",
        *entries,
        "};",
    ]
    lines += [
        "const std::size_t kEntryCount = std::size(kEntries);",
        "static_assert(kEntryCount <= kMostEntries);",
    ]
    return "\n".join([*lines, "}", ""])


def stubs(functions: list[Function]) -> str:
    lines = []
    for index, each in enumerate(functions):
        versions = [UNVERSIONED, *(RUNTIME_VERSIONS if each.family == "runtime" else [])]
        lines += [
            f"exported_stub {each.name}, {version}, {route}, {index}, {each.entrance}"
            for route, version in enumerate(versions)
        ]
    lines.append("begin_looked_up_stubs")
    for route in range(LOOKED_UP_ROUTES):
        number = 1 + len(RUNTIME_VERSIONS) + route
        lines += [f"stub {number}, {index}, {each.entrance}" for index, each in enumerate(functions)]
    return "\n".join([*lines, ""])


def version_script() -> str:
    # The loader binds a reference without a version only to the first version that a library defines.
    pytorch = "_ZN2at*; _ZN3c10*; _ZN5torch*;"
    first = f"{UNVERSIONED} {{ global: {pytorch} local: _Z*; ct_*; __bss_start; _edata; _end; }};\n"
    return first + "".join(f"{version} {{}};\n" for version in RUNTIME_VERSIONS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", required=True)
    parser.add_argument("--include", type=Path, required=True, help="the newest CUDA headers")
    parser.add_argument("--more", type=Path, nargs="+", required=True, help="prototypes that those lack")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    found: dict[str, Function] = {}
    for header, extras, more in (
        ("cuda.h", DRIVER_EXTRAS, ""),
        ("cuda_runtime_api.h", RUNTIME_EXTRAS, "".join(each.read_text() for each in options.more)),
    ):
        for mode in MODES:
            text = preprocess(options.compiler, options.include, header, extras, mode)
            found = {**read_functions(text + more), **found}
    functions = sorted(found.values(), key=lambda each: (each.base, each.name))

    (options.out / "views.inc").write_text(views(functions))
    (options.out / "api_table.cpp").write_text(table(functions))
    (options.out / "stubs.inc").write_text(stubs(functions))
    (options.out / "exports.map").write_text(version_script())


if __name__ == "__main__":
    main()
