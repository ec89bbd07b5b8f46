"""The time and peak memory of the command's chores, beside scripts on safetensors and PyTorch.

    python bench/checkpoints.py path/to/plait MODEL_FOLDER SCRATCH_FOLDER

The model has one model.safetensors. Each job runs in a process of its own, with the files in
memory, and the best of three counts. A script's time leaves out starting Python and importing.
"""

import argparse
import os
import shutil
import subprocess
import sys
import time
from pathlib import Path
from typing import Any

ROUNDS = 3
WEIGHTS = "model.safetensors"


def run_script(job: str, first: Path, second: Path) -> None:
    import torch
    from safetensors import safe_open
    from safetensors.torch import save_file

    start = time.perf_counter()
    a: Any = safe_open(first / WEIGHTS, "pt")
    b: Any = safe_open(second / WEIGHTS, "pt") if job == "diff" else a
    results = {}
    for name in list(a.keys()):
        x = a.get_tensor(name)
        if job == "stats":
            low, high = x.aminmax()
            results[name] = x.sum(dtype=torch.float32)
            if not (high - low).isfinite():
                results[name] = x.isnan().sum() + x.isinf().sum()
        elif job == "diff":
            y = b.get_tensor(name)
            if x.dtype != y.dtype or not torch.equal(x, y):
                errors, sizes = (y.float() - x).abs_(), x.float().abs()
                found = errors.count_nonzero(), errors.max(), errors.norm() / sizes.norm()
                results[name] = torch.stack([*found, errors.div_(sizes).max()])
        elif job == "float16":
            results[name] = x.half()
        elif x.dim() == 2 and ".layers." in name:
            x = x.float()
            scale = results[name + "_scale"] = x.abs().amax(1, keepdim=True) / 448
            results[name] = x.div_(scale).to(torch.float8_e4m3fn)
        else:
            results[name] = x
    if job in ("float16", "float8"):
        second.mkdir()
        save_file(results, second / WEIGHTS)
        os.fsync(os.open(second / WEIGHTS, os.O_RDONLY))  # as plait does
    print(time.perf_counter() - start)


def measure(line: list[str | Path], output: Path, times_itself: bool) -> tuple[float, float]:
    """Seconds and megabytes."""
    runs = []
    for _ in range(ROUNDS):
        shutil.rmtree(output, ignore_errors=True)
        start = time.perf_counter()
        timed = ["/usr/bin/time", "--format", "%M", *line]
        done = subprocess.run(timed, capture_output=True, text=True, check=False)
        seconds = float(done.stdout) if times_itself else time.perf_counter() - start
        if "plait:" in done.stderr:
            sys.exit(done.stderr)
        runs.append((seconds, int(done.stderr.split()[-1]) * 1024 / 1e6))
    return min(runs)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in "plait", "model", "scratch":
        parser.add_argument(name, type=Path)
    parser.add_argument("--only", default="", help="the jobs whose names have this")
    parser.add_argument("--script", help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    plait, model, scratch = arguments.plait, arguments.model, arguments.scratch
    if arguments.script:
        return run_script(arguments.script, model, scratch)
    copy, wide, out = (scratch / f"checkpoints-{name}" for name in ("copy", "wide", "out"))
    subprocess.run([plait, "convert", model, copy], check=True, capture_output=True)
    rounding = ["--dtype", "float8_e4m3fn"]
    for line in [model, wide, *rounding], [wide, wide, "--dtype", "bfloat16"]:
        subprocess.run([plait, "convert", *line], check=True, capture_output=True)
    jobs = {
        "convert to float16": ("float16", out, ["convert", model, out, "--dtype", "float16"]),
        "convert to float8": ("float8", out, ["convert", model, out, *rounding, "--scale=channel"]),
        "diff, all the same": ("diff", copy, ["diff", model, copy]),
        "diff, all different": ("diff", wide, ["diff", model, wide]),
        "inspect --stats": ("stats", out, ["inspect", model, "--stats"]),
    }
    print(f"{'':22}{'plait':>16}{'script':>17}{'ratio':>7}")
    for name, (job, second, line) in jobs.items():
        if arguments.only not in name:
            continue
        ours = measure([plait, *line], out, False)
        script = [sys.executable, __file__, plait, model, second, "--script", job]
        theirs = measure(script, out, True)
        cells = "".join(f"{seconds:7.2f} s{peak:5.0f} MB" for seconds, peak in (ours, theirs))
        print(f"{name:21}{cells}{theirs[0] / ours[0]:7.2f}", flush=True)
    for folder in copy, wide, out:
        shutil.rmtree(folder, ignore_errors=True)


if __name__ == "__main__":
    main()
