"""trim_dump.py DUMP KERNEL FOLDER OUT.gz: keeps only what `replay` reads of a core dump, for recorded/.

Registers, memory and the driver's own cubins go, and FOLDER, where the kernel was compiled, is blanked out.
"""

import gzip
import struct
import sys
from pathlib import Path

CUBINS = {0x8000_0006, 0x8000_0007}
TABLES = {0x8000_0008, 0x8000_000B, 0x8000_000D, 0x8000_000E, 0x8000_000F}


def trim(dump, kernel, folder):
    (headers,) = struct.unpack_from("<Q", dump, 40)
    kept = bytearray(len(dump))
    kept[:64], kept[headers:] = dump[:64], dump[headers:]
    for header in range(headers, len(dump), 64):
        kind, _, _, start, size = struct.unpack_from("<IQQQQ", dump, header + 4)
        contents = dump[start : start + size]
        if kind in TABLES or (kind in CUBINS and b".text." + kernel + b"\0" in contents):
            kept[start : start + size] = contents.replace(folder, b"/".ljust(len(folder), b"_"))
    return bytes(kept)


if __name__ == "__main__":
    source, name, where, out = sys.argv[1:]
    Path(out).write_bytes(
        gzip.compress(trim(Path(source).read_bytes(), name.encode(), where.encode()), mtime=0)
    )
