"""Times float32 matrix products in plait, PyTorch and NumPy, in turns within one run.

A time is the best of the rounds, and the results are compared before anything is timed. All three
write into an existing result. With --rows it instead gives the time per row of `nn.linear`, for
every number of rows up to 64 and each kind of weight.
"""

import argparse
import functools
import itertools
import statistics
import time
from collections.abc import Callable

import numpy as np
import plait
import threadpoolctl
import torch
from arithmetic import seconds_per_call

Shape = tuple[int, int, int, int]  # batch, M, K, N

SQUARES: list[Shape] = [(1, size, size, size) for size in (256, 512, 1024, 2048)]
LAYERS: list[Shape] = [
    (1, rows, depth, columns)
    for depth, columns in [(768, 3072), (4096, 1024)]
    for rows in (1, 2, 5, 16, 50, 128, 512)
]
BATCHES: list[Shape] = [(4096, 8, 8, 8), (512, 32, 32, 32), (96, 128, 64, 128), (12, 197, 197, 64)]


def best_times(calls: list[Callable[[], object]], rounds: int) -> list[float]:
    turns = []
    for _ in range(rounds):
        time.sleep(0.15)  # OpenBLAS, which goes last, spins for a tenth of a second
        turns.append([seconds_per_call(call) for call in calls])
    return [min(each) for each in zip(*turns, strict=True)]


def compare(shape: Shape, is_transposed: bool, threads: list[int], rounds: int) -> list[float]:
    """Prints its row, and returns plait's lead for each number of threads."""
    batch, rows, depth, columns = shape
    a = torch.randn(batch, rows, depth).squeeze(0)
    b = torch.randn(batch, columns, depth).squeeze(0).mT
    operands = [a, b if is_transposed else b.contiguous(), a @ b]
    ours = [plait.from_dlpack(x) for x in operands]
    arrays = [x.numpy() for x in operands]
    if not plait.matmul(ours[0], ours[1]).allclose(ours[2], 1e-4, 1e-3):
        raise SystemExit(f"{shape}: plait and PyTorch give different results")
    calls: list[Callable[[], object]] = [
        lambda: plait.matmul(ours[0], ours[1], out=ours[2]),
        lambda: torch.matmul(operands[0], operands[1], out=operands[2]),
        lambda: np.matmul(arrays[0], arrays[1], out=arrays[2]),
    ]
    rates = []
    for count in threads:
        plait.set_num_threads(count)
        torch.set_num_threads(count)
        with threadpoolctl.threadpool_limits(count):
            rates.append([2e-9 * a.numel() * columns / each for each in best_times(calls, rounds)])
    leads = [each[0] / max(each[1:]) for each in rates]
    cells = [" / ".join(f"{rate:.0f}" for rate in each) for each in zip(*rates, strict=True)]
    cells.append(" / ".join(f"{lead:.2f}x" for lead in leads))
    name = f"{f'{batch} of ' if batch > 1 else ''}{rows} x {depth} x {columns}"
    print(f"| {name}{', transposed' * is_transposed} | {' | '.join(cells)} |", flush=True)
    return leads


def sweep_rows(rounds: int) -> None:
    values = plait.from_dlpack(torch.randn(3072, 1024))
    halves = plait.nn.Weight(values.to("bfloat16"))
    params = plait.choose_quant_params(values, "float8_e4m3fn")
    codes = plait.quantize(values, "float8_e4m3fn", params)
    weights = {
        "float32": plait.nn.Weight(values),
        "float32 as [K, N]": plait.nn.Weight(values.transpose(0, 1).contiguous().transpose(0, 1)),
        "bfloat16": halves,
        "bfloat16, packed": halves.packed(),
        "float8, packed": plait.nn.Weight(codes, params).packed(),
    } | {name: plait.nn.Weight.quantize(values, name).packed() for name in ("q8_0", "q4_k", "q6_k")}
    print("| Weight | us per row at 1, 2, 4, 8, 16, 32, 64 | Largest rise |\n" + "|---" * 3 + "|")
    for name, weight in weights.items():
        linear = functools.partial(plait.nn.linear, precision="fast")
        calls: list[Callable[[], object]] = [
            functools.partial(linear, plait.empty(rows, 3072), values[:rows], weight)
            for rows in range(1, 65)
        ]
        times = [each / rows for rows, each in enumerate(best_times(calls, rounds), 1)]
        rise, at = max((b / a, i) for i, (a, b) in enumerate(itertools.pairwise(times), 2))
        some = ", ".join(f"{times[2**i - 1] * 1e6:.0f}" for i in range(7))
        print(f"| {name} | {some} | {rise - 1:.0%}, to {at} rows |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=4)
    parser.add_argument("--rows", action="store_true")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    if arguments.rows:
        plait.set_num_threads(arguments.threads[0])
        return sweep_rows(arguments.rounds)
    print("| M x K x N | plait, GFLOP/s | PyTorch | NumPy | Lead |\n" + "|---" * 5 + "|")
    cases = [(shape, False) for shape in SQUARES + LAYERS + BATCHES]
    cases += [(shape, True) for shape in LAYERS + BATCHES[2:3]]
    rows = [compare(*case, arguments.threads, arguments.rounds) for case in cases]
    for count, leads in zip(arguments.threads, zip(*rows, strict=True), strict=True):
        mean = statistics.geometric_mean(leads)
        print(f"{count} threads: geometric mean {mean:.2f}x, least {min(leads):.2f}x")


if __name__ == "__main__":
    main()
