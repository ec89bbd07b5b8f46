#!/usr/bin/env python3
"""Prints plait beside PyTorch, NumPy, Eigen, HPTT and the machine's limit, measured in one run.

Figures are GB/s, bytes read plus bytes written, from the fastest of several runs. The contenders
take turns on each workload, so that they meet the same load from the machine's other users.
"""

import argparse
import csv
import json
import math
import os
import subprocess
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
import torch

HERE = Path(__file__).resolve().parent
TABLES_WITH_PEERS = ("cases", "neighbours")
TABLES = (*TABLES_WITH_PEERS, "permutations", "sweep", "huge")
COLUMNS = ("plait", "pytorch", "numpy", "eigen", "hptt", "limit")
SECONDS_PER_TURN = 0.06
PERIOD = 65521  # of the sample values, as in workload.cpp

Job = Callable[[], object]
Speeds = dict[str, float]


def read_table(table: str) -> dict[str, dict[str, str]]:
    lines = (HERE / f"{table}.tsv").read_text().splitlines()
    rows = csv.DictReader((line for line in lines if not line.startswith("#")), delimiter="\t")
    return {row["name"]: row for row in rows}


def numpy_dtype(name: str) -> Any:
    return np.dtype(getattr(ml_dtypes, name, name))


def as_torch(array: Any) -> torch.Tensor:
    """The same memory: PyTorch and NumPy then meet the same pages and alignment."""
    bits = array if array.dtype.isbuiltin == 1 else array.view(f"u{array.itemsize}")
    return torch.from_numpy(bits).view(getattr(torch, array.dtype.name))


def viewed(array: Any, view: str) -> Any:
    kind, _, arguments = view.partition(":")
    n = [int(number) for number in arguments.split(",") if number]
    if kind == "permute":
        return array.transpose(n)
    if kind == "expand":
        strides = np.broadcast_to(array, n).strides
        return np.lib.stride_tricks.as_strided(array, n, strides)  # writable, as PyTorch wants
    if kind == "slice":
        return array[(slice(None),) * n[0] + (slice(n[1], n[2], n[3]),)]
    return array


def aligned_empty(shape: list[int], dtype: Any) -> Any:
    """On a cache line, as plait's and PyTorch's own tensors are."""
    size = math.prod(shape) * dtype.itemsize
    raw = np.empty(size + 64, np.uint8)
    return raw[-raw.ctypes.data % 64 :][:size].view(dtype).reshape(shape)


def destination(shape: tuple[int, ...], dtype: Any, view: str) -> Any:
    kind, _, argument = view.partition(":")
    pad = int(argument) if kind == "pad" else 0
    step = int(argument) if kind == "step" else 1
    return aligned_empty([*shape[:-1], shape[-1] * step + pad], dtype)[..., pad::step]


def peer_jobs(row: dict[str, str]) -> dict[str, Job]:
    dtype = numpy_dtype(row["from"])
    base = aligned_empty([int(size) for size in row["shape"].split(",")], dtype)
    spread = 40 if dtype.kind in "iu" else 1
    values = np.random.default_rng(0).normal(0, spread, PERIOD)
    sample = (np.abs(values) if dtype.kind == "u" else values).astype(dtype)
    base.reshape(-1)[:] = np.tile(sample, base.size // PERIOD + 1)[: base.size]
    src = viewed(base, row["view"])
    torch_src = as_torch(src)
    if row["op"] == "clone":
        return {"pytorch": torch_src.clone, "numpy": src.copy}
    if row["op"] == "fill":
        value = 3 if dtype.kind in "iu" else 1.5
        return {"pytorch": lambda: torch_src.fill_(value), "numpy": lambda: src.fill(value)}
    dst = destination(src.shape, numpy_dtype(row["to"]), row.get("dst_view", "-"))
    torch_dst = as_torch(dst)
    return {
        "pytorch": lambda: torch_dst.copy_(torch_src),
        "numpy": lambda: np.copyto(dst, src, casting="unsafe"),
    }


def best_seconds(job: Job) -> float:
    best = math.inf
    deadline = time.perf_counter() + SECONDS_PER_TURN
    while (start := time.perf_counter()) < deadline:
        job()
        best = min(best, time.perf_counter() - start)
    return best


def run_bench(program: Path, threads: int, *options: str) -> str:
    environment = {**os.environ, "PLAIT_NUM_THREADS": str(threads)}
    command = [str(program), *options]
    return subprocess.run(
        command, env=environment, capture_output=True, text=True, check=True
    ).stdout


def native_speeds(program: Path, threads: int, table: str, name: str) -> tuple[Speeds, float]:
    """plait, Eigen, HPTT and the limit; and the workload's bytes. A wrong result counts as 0."""
    literal = "".join(f"\\{c}" if c in "[^" else c for c in name)
    output = run_bench(
        program,
        threads,
        f"--benchmark_filter=^{table}/{literal}/",
        f"--benchmark_min_time={SECONDS_PER_TURN}",
        "--benchmark_format=json",
    )
    runs = json.loads(output)["benchmarks"]
    runs = [run for run in runs if "GB/s" in run or run.get("error_message") == "wrong"]
    speeds: Speeds = {}
    for run in runs:
        contender = run["name"].split("/")[2]
        column = contender if contender in COLUMNS else "limit"
        speeds[column] = max(speeds.get(column, 0), run.get("GB/s", 0))
    return speeds, runs[0]["bytes"]


def measure(program: Path, threads: int, table: str, name: str, turns: int) -> Speeds:
    jobs = peer_jobs(read_table(table)[name]) if table in TABLES_WITH_PEERS else {}
    for job in list(jobs.values())[:1]:
        job()  # faults in the destination
    best: Speeds = {}
    for _ in range(turns):
        speeds, traffic = native_speeds(program, threads, table, name)
        speeds |= {peer: traffic / best_seconds(job) / 1e9 for peer, job in jobs.items()}
        best = {column: max(speed, best.get(column, 0)) for column, speed in speeds.items()}
    return best


def over_peers(speeds: Speeds) -> float:
    return speeds["plait"] / max(speeds["pytorch"], speeds["numpy"])


def geometric_mean(values: list[float]) -> float:
    return math.exp(sum(map(math.log, values)) / len(values))


def cell_for(speed: float | None) -> str:
    return "" if speed is None else f"{speed:.1f}" if speed > 0 else "wrong"


def report(program: Path, threads: int, table: str, only: str, turns: int) -> dict[str, Speeds]:
    listed = run_bench(
        program, 1, f"--benchmark_filter=^{table}/.*/plait", "--benchmark_list_tests"
    )
    names = [name for line in listed.split() if only in (name := line.split("/")[1])]
    if not names:
        raise SystemExit(f"no workload of {table} has {only!r} in its name")
    width = max(map(len, names))
    print(f"\n{table}, {threads} thread(s), GB/s")
    print(" " * width, *(f"{title:>8}" for title in (*COLUMNS, "of limit", "vs peers")))
    torch.set_num_threads(threads)
    results = {}
    for name in names:
        speeds = results[name] = measure(program, threads, table, name, turns)
        cells = [cell_for(speeds.get(column)) for column in COLUMNS]
        cells.append(f"{speeds['plait'] / speeds['limit']:.0%}")
        cells.append(f"{over_peers(speeds):.2f}x" if table in TABLES_WITH_PEERS else "")
        print(name.ljust(width), *(f"{cell:>8}" for cell in cells), flush=True)
    shares = [speeds["plait"] / speeds["limit"] for speeds in results.values()]
    print(f"mean: {sum(shares) / len(shares):.0%} of the limit; least: {min(shares):.0%}")
    if ratios := [row["plait"] / row["hptt"] for row in results.values() if row.get("hptt")]:
        print(f"geometric mean: {geometric_mean(ratios):.2f}x HPTT; least: {min(ratios):.2f}x")
    if table in TABLES_WITH_PEERS:
        ratio = geometric_mean([over_peers(speeds) for speeds in results.values()])
        print(f"geometric mean: {ratio:.2f}x the faster of PyTorch and NumPy")
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("table", nargs="?", choices=TABLES, default="cases")
    parser.add_argument("--build", type=Path, default=HERE.parent / "build" / "release")
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--only", default="", help="just the workloads with this in their name")
    parser.add_argument("--turns", type=int, default=2, help="per contender and workload")
    parser.add_argument("--save", type=Path, help="write the figures as JSON, for chart.py")
    arguments = parser.parse_args()
    program = arguments.build / "bin" / "plait_bench"
    if not program.exists():
        raise SystemExit(f"{program} is missing; tools/test builds it")

    print(f"PyTorch {torch.__version__}, NumPy {np.__version__}")
    results = {
        threads: report(program, threads, arguments.table, arguments.only, arguments.turns)
        for threads in arguments.threads
    }
    if arguments.save:
        arguments.save.write_text(json.dumps(results))


if __name__ == "__main__":
    main()
