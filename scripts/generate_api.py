#!/usr/bin/env python3
"""Generates the table of CUDA entry points, and their exported stubs, from CUDA's headers.

Writes api_table.inc (names and parameters), api_count.h, stubs.inc (one line for each stub, in terms
of the macros of shim/interpose/abi_x86_64.S) and exports.map (the linker's version script).
"""

from __future__ import annotations

import argparse
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

import call_traits

# The order is that of the Route enumeration in shim/interpose/api.h.
UNVERSIONED = "CUDATRACE"
RUNTIME_VERSIONS = [f"libcudart.so.{each}" for each in ("10.0", "10.1", "10.2", "11.0", "12", "13")]
LOOKED_UP_ROUTES = 2

# These need graphics headers that may not be installed, so their includes are dropped.
DRIVER_EXTRAS = ["cudaProfiler.h", "cudaGL.h", "cudaEGL.h", "cudaVDPAU.h"]
RUNTIME_EXTRAS = ["cuda_profiler_api.h", "cuda_gl_interop.h", "cuda_egl_interop.h", "cuda_vdpau_interop.h"]
MODES = [[], ["-DCUDA_API_PER_THREAD_DEFAULT_STREAM"], ["-D__CUDA_API_VERSION_INTERNAL"]]

# The x86-64 calling convention: six words in registers, then the stack.
REGISTERS = 6
STACK_WORDS = 12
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

PROTOTYPE = re.compile(r"\b(?:CUresult|cudaError_t)\s+((?:__)?cu\w+)\s*\(([^;{}]*)\)\s*;")
HANDLE_TYPEDEF = re.compile(r"typedef\s[^;{}]*?\*\s*(\w+)\s*(?:\)\s*\([^;]*)?;")
WIDE = {"size_t", "long", "cuuint64_t", "uint64_t", "CUtexObject", "CUsurfObject", "cudaTextureObject_t",
        "cudaSurfaceObject_t", "CUmemGenericAllocationHandle", "CUgraphConditionalHandle",
        "cudaGraphConditionalHandle"}  # fmt: skip


@dataclass
class Parameter:
    name: str
    kind: str
    word: int


@dataclass
class Function:
    name: str
    parameters: list[Parameter]
    obsolete: bool  # the 32-bit interface of CUDA 3.1
    has_floats: bool

    @property
    def entrance(self) -> str:
        """Two registers are spare, for the older signatures. Our private prototypes are incomplete."""
        fits = all(each.word < REGISTERS - 2 for each in self.parameters)
        return "enter_short" if fits and not self.has_floats and self.name[0] != "_" else "enter"

    @property
    def base(self) -> str:
        bare = re.sub(r"(_v\d+)?(_pt(sz|ds))?$", "", self.name)
        return bare[2:] if bare in ("__cudaLaunchKernel", "__cudaGetKernel") else bare

    @property
    def runtime(self) -> bool:
        return self.name.lstrip("_").startswith("cuda")

    @property
    def version(self) -> int:
        match = re.search(r"_v(\d+)", self.name)
        return int(match[1]) if match else 1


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


def lay_out(declarations: list[str], handles: set[str]) -> list[Parameter]:
    """Finds each parameter's place among a call's words. Floats travel elsewhere, and are left out."""
    parameters = []
    register, stack = 0, REGISTERS
    for declaration in declarations:
        names = re.findall(r"[A-Za-z_]\w*", declaration)
        by_value = "*" not in declaration
        if by_value and "float" in names:
            continue
        struct = next((name for name in names[:-1] if name in STRUCT_WORDS and by_value), None)
        size = STRUCT_WORDS[struct] if struct else 1
        if size <= 2 and register + size <= REGISTERS:
            word, register = register, register + size
        else:
            word, stack = stack, stack + size
        if stack > REGISTERS + STACK_WORDS:
            raise ValueError(f"too many stack words in {declarations}")
        kind = "dimensions" if struct == "dim3" else "opaque" if struct else kind_of(declaration, handles)
        parameters.append(Parameter(names[-1], kind, word))
    return parameters


def read_functions(text: str) -> dict[str, Function]:
    handles = set(HANDLE_TYPEDEF.findall(text)) | {"cudaStream_t"}
    functions = {}
    for name, listed in PROTOTYPE.findall(text):
        # A callback that is declared in place is just a pointer to us.
        plain = re.sub(r"\(\s*\*\s*(\w+)\)\s*\([^)]*\)", r"*\1", listed)
        declarations = [each.strip() for each in plain.split(",") if each.strip() not in ("", "void")]
        has_floats = any("float" in each and "*" not in each for each in declarations)
        parameters = lay_out(declarations, handles)
        functions[name] = Function(name, parameters, "CUdeviceptr_v1" in listed, has_floats)
    return functions


def table(functions: list[Function]) -> str:
    entries: list[str] = []
    parameters: list[str] = []
    for each in functions:
        stream = next((p.word for p in each.parameters if p.kind == "stream"), -1)
        flags = [each.runtime, bool(re.search(r"_pt(sz|ds)$", each.name)), each.obsolete]
        facts = [len(parameters), len(each.parameters), stream, each.version, *flags]
        listed = ", ".join(str(fact).lower() for fact in facts)
        entries.append(f'{{"{each.name}", "{each.base}", {listed}, {call_traits.row(each.base)}}},')
        parameters += [f'{{"{p.name}", ParameterKind::{p.kind}, {p.word}}},' for p in each.parameters]
    lines = ["constexpr Parameter kParameters[] = {", *parameters, "};"]
    return "\n".join([*lines, "const Entry kEntries[kEntryCount] = {", *entries, "};", ""])


def stubs(functions: list[Function]) -> str:
    lines = []
    for index, each in enumerate(functions):
        versions = [UNVERSIONED, *(RUNTIME_VERSIONS if each.runtime else [])]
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
    first = f"{UNVERSIONED} {{ local: _Z*; __bss_start; _edata; _end; }};\n"
    return first + "".join(f"{version} {{}};\n" for version in RUNTIME_VERSIONS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--compiler", required=True)
    parser.add_argument("--include", type=Path, required=True, help="the newest CUDA headers")
    parser.add_argument("--more", type=Path, required=True, help="prototypes that those lack")
    parser.add_argument("--out", type=Path, required=True)
    options = parser.parse_args()

    found: dict[str, Function] = {}
    for header, extras, more in (
        ("cuda.h", DRIVER_EXTRAS, ""),
        ("cuda_runtime_api.h", RUNTIME_EXTRAS, options.more.read_text()),
    ):
        for mode in MODES:
            text = preprocess(options.compiler, options.include, header, extras, mode)
            found = {**read_functions(text + more), **found}
    functions = sorted(found.values(), key=lambda each: (each.base, each.name))

    (options.out / "api_table.inc").write_text(table(functions))
    (options.out / "api_count.h").write_text(f"#define CT_ENTRY_COUNT {len(functions)}\n")
    (options.out / "stubs.inc").write_text(stubs(functions))
    (options.out / "exports.map").write_text(version_script())


if __name__ == "__main__":
    main()
