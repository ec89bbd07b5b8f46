"""Checks what nvcc made of the kernels, which needs no GPU: check_ptx.py FOLDER_OF_OBJECTS.

The `cuda` preset leaves the PTX uncompressed in its objects.
Spills and local memory are left to ptxas, for which PLAIT_WERROR makes them errors.
"""

import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

SIXTEEN_BYTES = r"\.(v4\.[a-z]32|v2\.[a-z]64)"
WIDE_LOAD = re.compile(r"ld\.global(\.nc)?" + SIXTEEN_BYTES)
WIDE_STORE = re.compile(r"st\.global" + SIXTEEN_BYTES)
FORBIDDEN = re.compile(r"\b(div|rem)\.[su]\d+|\.local\b")
HOT_KERNELS = {"flat", "rows", "transpose", "to_planes", "from_planes", "fill", "elementwise"}
# Those that quantize divide only in their fallback for indices past 32 bits (block_grid.cuh).
WIDE_DIVIDERS = {"coding", "along_rows", "down_columns", "merge_splits"}
# These wait on a weight or a cache. They divide, but not for each load.
STREAMING_KERNELS = {
    "few_rows": re.compile(r"cp\.async\.c[ag]\.shared\.global[^;]*, 16\b"),
    "split_attention": WIDE_LOAD,
}


def kernels(folder: Path) -> Iterator[tuple[str, str]]:
    """The demangled name and the body of each."""
    families = ("copy/*.o", "quant/*.o", "ops/elementwise*.o", "matmul/few*.o", "nn/split*.o")
    for file in sorted(file for pattern in families for file in folder.glob(pattern)):
        text = file.read_bytes().decode("latin-1")
        entries = re.findall(r"\.entry (\w+)\((.*?)(?=\.entry |\.func |\0)", text, re.DOTALL)
        assert entries, f"{file} holds no PTX"
        names = subprocess.check_output(["c++filt", *(name for name, _ in entries)], text=True)
        yield from zip(names.splitlines(), (body for _, body in entries), strict=True)


def problem(kind: str, name: str, body: str) -> str | None:
    if kind in STREAMING_KERNELS:
        if "ByteInputs" in name and "dp4a." not in body:
            return "lacks dp4a"
        return None if STREAMING_KERNELS[kind].search(body) else "lacks a 16-byte global load"
    if kind in WIDE_DIVIDERS:
        body = re.sub(r"\b(div|rem)\.[su](32|64)", "", body)
    if found := FORBIDDEN.search(body):
        return f"uses {found.group()}"
    loads, stores = bool(WIDE_LOAD.search(body)), bool(WIDE_STORE.search(body))
    if kind == "fill":
        wide = stores
    elif kind in {"transpose", "elementwise"} or "Move<" in name:
        wide = loads and stores
    else:  # a cast fills a vector on its wider side
        wide = loads or stores
    return None if wide or kind not in HOT_KERNELS else "lacks a 16-byte global access"


def main() -> int:
    problems = []
    kinds = []
    for name, body in kernels(Path(sys.argv[1])):
        kinds.append(re.findall(r"(\w+)_kernel", name)[0])
        if found := problem(kinds[-1], name, body):
            problems.append(f"{name} {found}")
    missing = (HOT_KERNELS | set(STREAMING_KERNELS)) - set(kinds)
    problems += [f"there is no {kind}_kernel" for kind in sorted(missing)]
    print(*problems, f"{len(kinds)} kernels, {len(problems)} problems", sep="\n")
    return 1 if problems else 0


if __name__ == "__main__":
    sys.exit(main())
