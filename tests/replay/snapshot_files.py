"""Writes snapshots from what docs/snapshots.md says of the format, sound or not, and replays them."""

import json
import os
import struct
import subprocess

MIB = 1 << 20
BASE = 0x7E00_0000_0000
BLOCK_BYTES = 128 << 10


def frame(*pieces):
    """A zstd frame of stored blocks, without a checksum. A number stands for so many zeros."""
    blocks = []
    for piece in pieces:
        for start in range(0, piece if isinstance(piece, int) else len(piece), BLOCK_BYTES):
            if isinstance(piece, int):
                blocks.append((min(BLOCK_BYTES, piece - start) << 3 | 2).to_bytes(3, "little") + b"\0")
            else:
                block = piece[start : start + BLOCK_BYTES]
                blocks.append((len(block) << 3).to_bytes(3, "little") + block)
    return b"\x28\xb5\x2f\xfd\x00\x38" + b"".join(blocks) + b"\x01\0\0"


def words(*values):
    return struct.pack(f"<{len(values)}q", *values)


def mapping(address=BASE, size=2 * MIB, kind="device", read_only=False):
    return {"address": address, "bytes": size, "kind": kind, "read_only": read_only}


def launch(kernel, *arguments, **more):
    return {
        "module": 0,
        "kernel": kernel,
        "number": 5,
        "node": "",
        "place": "train.py:16",
        "grid": [1, 1, 1],
        "block": [1, 1, 1],
        "shared_bytes": 0,
        "attributes": [],
        "function_attributes": [],
        "arguments": words(*arguments).hex(),
    } | more


def ptx_for(launches, target="sm_80", variables=()):
    """Enough for the simulator, which knows kernels by name."""
    lines = [".version 8.0", f".target {target}", ".address_size 64"]
    lines += [f".global .align 8 .b8 {name}[{len(contents)}];" for name, _, contents in variables]
    lines += [f".visible .entry {each['kernel']}() {{ ret; }}" for each in launches]
    return "\n".join(lines).encode()


def write(folder, launches, *, memory=None, cubin=b"", portable=None, variables=(), packed=None, **keys):
    """`memory` maps addresses to bytes, a variable is (name, address, bytes), and `keys` go over the rest."""
    memory = memory or {}
    if portable is None:
        portable = b"" if cubin else ptx_for(launches, variables=variables)
    parts = [cubin, portable, *(contents for _, _, contents in variables)]
    files = {"code": frame(*parts), "memory": packed or frame(*memory.values())}
    listed = [{"name": name, "address": address, "bytes": len(data)} for name, address, data in variables]
    manifest = {
        "format": 1,
        "origin": {
            "version": "0.1.0",
            "program": "python",
            "pid": 4182,
            "rank": None,
            "time": 1_800_000_000,
            "gpu": "NVIDIA H100",
            "capability": 90,
            "multiprocessors": 132,
            "driver": 13000,
        },
        "fault": {"error": 700, "summary": "", "address": None},
        "limits": [],
        "modules": [{"file": "libmodel.so", "variables": listed}],
        "launches": launches,
        "mappings": [mapping()],
        "regions": [{"address": address, "bytes": len(data)} for address, data in memory.items()],
        "omissions": [],
        "parts": [len(part) for part in parts],
    }
    for name, data in files.items():
        manifest[name] = {"bytes": len(data), "checksum": int.from_bytes(data[-4:], "little")}
    for key, value in keys.items():
        manifest[key] = manifest[key] | value if isinstance(manifest.get(key), dict) else value
    folder.mkdir(parents=True)
    for name, data in (files | {"manifest": frame(json.dumps(manifest).encode())}).items():
        (folder / f"{name}.zst").write_bytes(data)
    return folder


def replay(build, *arguments, **variables):
    """Returns the result, with stderr in its stdout."""
    return subprocess.run(
        [build / "bin/cudatrace", "replay", *arguments],
        env=os.environ | {name: str(value) for name, value in variables.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
    )
