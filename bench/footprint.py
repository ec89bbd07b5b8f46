#!/usr/bin/env python3
"""Prints what plait costs beside libtorch: a small call, size, compile time and start-up.

It needs a CPU-only static build of plait with its benchmarks, g++, and PyTorch for its libtorch.
"""

import argparse
import json
import re
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import torch

HERE = Path(__file__).resolve().parent
# Inside the package for pip's PyTorch; in the environment for conda's.
TORCH = next(
    folder
    for folder in (Path(torch.__file__).parent, Path(sys.prefix))
    if (folder / "include" / "ATen" / "ATen.h").exists()
)
CXX = ["g++", "-std=c++20", "-O2"]
PLAIT_PROGRAM = "#include <plait/ops.h>\nint main() { return plait::zeros({16}).dim() - 1; }"
TORCH_PROGRAM = "#include <ATen/ATen.h>\nint main() { return at::zeros({16}).dim() - 1; }"
TORCH_HEADERS = [f"-idirafter{TORCH / 'include'}"]
TORCH_LIBRARIES = [f"-L{TORCH / 'lib'}", f"-Wl,-rpath,{TORCH / 'lib'}", "-ltorch_cpu", "-lc10"]
TORCH_LIBRARIES += ["-Wl,--allow-shlib-undefined"]


def run(*command: str | Path) -> str:
    return subprocess.run(command, stdout=subprocess.PIPE, text=True, check=True).stdout


def best_seconds(runs: int, *command: str | Path) -> float:
    times = []
    for _ in range(runs):
        start = time.perf_counter()
        run(*command)
        times.append(time.perf_counter() - start)
    return min(times)


def print_calls(programs: list[Path]) -> None:
    options = ["--benchmark_filter=^calls/", "--benchmark_min_time=0.02", "--benchmark_format=json"]
    best: list[dict[str, float]] = [{}, {}]
    for _ in range(7):
        for times, program in zip(best, programs, strict=True):
            for entry in json.loads(run(program, *options))["benchmarks"]:
                name = entry["name"].removeprefix("calls/")
                times[name] = min(entry["real_time"], times.get(name, entry["real_time"]))
    for name, own in best[0].items():
        print_row(f"{name}, ns", own, best[1].get(name))


def print_row(name: str, own: float, other: float | None) -> None:
    comparison = f"{other:10.1f}{other / own:8.1f}x" if other else ""
    print(f"{name:24}{own:10.2f}{comparison}")


def compile_and_start(
    program: Path, source: str, headers: list[str], libraries: list[str], runs: int
) -> tuple[float, float]:
    program.with_suffix(".cpp").write_text(source)
    objects = program.with_suffix(".o")
    seconds = best_seconds(runs, *CXX, *headers, "-c", program.with_suffix(".cpp"), "-o", objects)
    run(*CXX, objects, *libraries, "-o", program)
    return seconds, best_seconds(10, program)


def megabytes_loaded(program: Path, pattern: str) -> float:
    paths = re.findall(r"=> (\S+)", run("ldd", program))
    return sum(Path(p).stat().st_size for p in paths if re.search(pattern, Path(p).name)) / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--build", type=Path, default=HERE.parent / "build" / "release")
    build = parser.parse_args().build
    archive = str(build / "libplait.a")
    with tempfile.TemporaryDirectory() as folder:
        work = Path(folder)
        calls = [HERE / "libtorch_calls.cpp", "-o", work / "calls", "-lbenchmark"]
        run(*CXX, *TORCH_HEADERS, *map(str, calls), *TORCH_LIBRARIES)
        print(f"{'':24}{'plait':>10}{'libtorch':>10}")
        print_calls([build / "bin" / "plait_bench", work / "calls"])

        headers = [f"-I{HERE.parent / 'core' / 'include'}"]
        own = compile_and_start(work / "own", PLAIT_PROGRAM, headers, [archive], 3)
        other = compile_and_start(work / "other", TORCH_PROGRAM, TORCH_HEADERS, TORCH_LIBRARIES, 1)
        print_row("compile one file, s", own[0], other[0])
        print_row("start to exit, ms", own[1] * 1e3, other[1] * 1e3)

        whole = ["-Wl,--whole-archive", archive, "-Wl,--no-whole-archive"]
        run(*CXX, "-shared", "-s", *whole, "-o", work / "libplait.so")
        size = (work / "libplait.so").stat().st_size / 1e6
        print_row("stripped library, MB", size, megabytes_loaded(work / "other", "torch|c10"))


if __name__ == "__main__":
    main()
