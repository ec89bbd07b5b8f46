"""plait::onnx beside ONNX Runtime with all its optimisations, on real models.

    python bench/onnx_models.py [--threads 1 2] [--turns 5] [MODEL...]

Runs take turns in one process, and the best of each counts. Loading and peak memory are measured
in fresh processes, with the file in the page cache, and the fastest of three loads counts. The memory
is what loading and two runs add to that of the imports.
"""

import argparse
import multiprocessing
import statistics
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnxruntime
import plait
from onnx_zoo import MODELS, Feed

Run = Callable[[Feed], object]


def load_plait(path: Path, threads: int) -> Run:
    plait.set_num_threads(threads)
    return plait.onnx.Model.load(path).run


def load_peer(path: Path, threads: int) -> Run:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.log_severity_level = 3
    # Or its threads would spin on into plait's turn.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(path, options)
    return lambda feed: session.run(None, feed)


LOADERS = (load_plait, load_peer)


def megabytes(key: str) -> float:
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(key)) * 1024 / 1e6


def footprint(which: int, path: Path, feed: Feed, threads: int) -> tuple[float, float]:
    """The seconds of loading, and the megabytes at the peak."""
    before, start = megabytes("VmRSS"), time.perf_counter()
    run = LOADERS[which](path, threads)
    seconds = time.perf_counter() - start
    run(feed)
    run(feed)
    return seconds, megabytes("VmHWM") - before


def best_seconds(path: Path, feed: Feed, threads: int, turns: int) -> list[float]:
    runs = [load(path, threads) for load in LOADERS]
    times = np.zeros((turns + 1, len(runs)))
    for turn, which in np.ndindex(times.shape):
        start = time.perf_counter()
        runs[which](feed)
        times[turn, which] = time.perf_counter() - start
    return list(times.min(0))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=list(MODELS), help=", ".join(MODELS))
    parser.add_argument("--threads", nargs="+", type=int, default=[1, 2])
    parser.add_argument("--turns", type=int, default=5)
    arguments = parser.parse_args()
    print("Each pair is plait / ONNX Runtime.")
    for threads in arguments.threads:
        print(f"\n{threads} threads{'run ms':>22}{'speed':>8}{'load ms':>16}{'peak MB':>16}")
        speeds = []
        for name in arguments.models:
            path, feed = MODELS[name]()
            ours, theirs = best_seconds(path, feed, threads, arguments.turns)
            with multiprocessing.get_context("spawn").Pool(1, maxtasksperchild=1) as pool:
                tries = [pool.apply(footprint, (i % 2, path, feed, threads)) for i in range(6)]
            a, b = min(tries[::2]), min(tries[1::2])
            speeds.append(theirs / ours)
            print(
                f"{name:14}{ours * 1e3:8.1f} /{theirs * 1e3:7.1f}{speeds[-1]:7.2f}x"
                f"{a[0] * 1e3:9.0f} /{b[0] * 1e3:5.0f}{a[1]:9.0f} /{b[1]:5.0f}",
                flush=True,
            )
        print(f"{'geometric mean':31}{statistics.geometric_mean(speeds):7.2f}x")


if __name__ == "__main__":
    main()
