"""Times everyday arithmetic in plait, PyTorch and NumPy, in turns within one run.

Each workload is written as a user would write it, and so allocates its results. A time is the best
of the rounds, and the results are compared before anything is timed. For one pass over large
tensors it also gives the share of memory speed, which is that of plait's copy of 256 MiB.
"""

import argparse
import math
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import plait
import torch

ROUND_SECONDS = 0.02
# Lets the other library's threads stop spinning.
PAUSE_SECONDS = 0.01
VOCABULARY = 128_256


@dataclass
class Workload:
    name: str
    inputs: Callable[[], list[torch.Tensor]]
    # Takes plait or torch, then its functional module, then the inputs.
    run: Callable[..., Any]
    numpy: Callable[..., Any] | None = None
    is_one_pass: bool = False
    tolerance: float = 1e-3


def normal(*sizes: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.randn(sizes).to(dtype)


def pixels(*sizes: int) -> torch.Tensor:
    return torch.randint(256, sizes, dtype=torch.uint8)


def channels_last(x: torch.Tensor) -> torch.Tensor:
    return x.contiguous(memory_format=torch.channels_last)


def numpy_softmax(x: Any, axis: int = -1) -> Any:
    terms = np.exp(x - x.max(axis, keepdims=True))
    return terms / terms.sum(axis, keepdims=True)


def numpy_top(x: Any, k: int) -> Any:
    indices = np.argpartition(x, -k, axis=-1)[..., -k:]
    values = np.take_along_axis(x, indices, -1)
    return np.take_along_axis(values, np.argsort(-values, axis=-1), -1)


def numpy_sort(x: Any) -> Any:
    return np.take_along_axis(x, np.argsort(x, axis=-1), -1)


BF16 = torch.bfloat16
WORKLOADS = [
    Workload(
        "normalize a 1080p uint8 image",
        lambda: [pixels(1080, 1920, 3), normal(3), normal(3)],
        lambda m, f, x, a, b: (x / 255 - a) / b,
        lambda x, a, b: (x / np.float32(255) - a) / b,
    ),
    Workload(
        "normalize a planar batch",
        lambda: [normal(32, 3, 224, 224), normal(3, 1, 1), normal(3, 1, 1)],
        lambda m, f, x, a, b: (x - a) / b,
        lambda x, a, b: (x - a) / b,
    ),
    Workload(
        "floats to pixels",
        lambda: [normal(3, 1024, 1024)],
        lambda m, f, x: (x * 127.5 + 127.5).clamp(0, 255).round().to(m.uint8),
        lambda x: (x * 127.5 + 127.5).clip(0, 255).round().astype("uint8"),
    ),
    Workload(
        "add, 64 MiB each",
        lambda: [normal(16 << 20), normal(16 << 20)],
        lambda m, f, x, y: x + y,
        np.add,
        True,
    ),
    Workload(
        "add bfloat16, 32 MiB each",
        lambda: [normal(16 << 20, dtype=BF16), normal(16 << 20, dtype=BF16)],
        lambda m, f, x, y: x + y,
        None,
        True,
    ),
    Workload(
        "add, in cache",
        lambda: [normal(64, 768), normal(64, 768)],
        lambda m, f, x, y: x + y,
        np.add,
    ),
    Workload(
        "bias and gelu", lambda: [normal(512, 3072), normal(3072)], lambda m, f, x, b: f.gelu(x + b)
    ),
    Workload(
        "silu gate, bfloat16",
        lambda: [normal(512, 4096, dtype=BF16), normal(512, 4096, dtype=BF16)],
        lambda m, f, x, y: f.silu(x) * y,
        tolerance=0.02,
    ),
    Workload(
        "float16 times float32",
        lambda: [normal(2048, 2048, dtype=torch.float16), normal(2048)],
        lambda m, f, x, y: x * y,
        np.multiply,
    ),
    Workload(
        "add a transpose",
        lambda: [normal(2048, 2048), normal(2048, 2048).T],
        lambda m, f, x, y: x + y,
        np.add,
    ),
    Workload(
        "batch norm and relu, channels-last",
        lambda: [channels_last(normal(8, 64, 56, 56)), normal(64), torch.rand(64) + 1],
        lambda m, f, x, a, b: f.relu(f.batch_norm(x, a, b, a, b)),
    ),
    Workload(
        "where, by a comparison",
        lambda: [normal(1024, 1024)],
        lambda m, f, x: m.where(x > 0, x, 0.01 * x),
        lambda x: np.where(x > 0, x, 0.01 * x),
    ),
    Workload(
        "mask attention scores",
        lambda: [normal(12, 512, 512), normal(512, 512) > 0],
        lambda m, f, x, mask: x.masked_fill(mask, -1e9),
        lambda x, mask: np.where(mask, -1e9, x),
    ),
    Workload(
        "log of a spectrogram",
        lambda: [torch.rand(80, 3000)],
        lambda m, f, x: x.clamp(1e-10).log(),
        lambda x: np.log(x.clip(1e-10)),
    ),
    Workload(
        "sines of positions", lambda: [normal(2048, 256) * 500], lambda m, f, x: x.sin(), np.sin
    ),
    Workload(
        "sum of all, 128 MiB", lambda: [torch.rand(32 << 20)], lambda m, f, x: x.sum(), np.sum, True
    ),
    Workload(
        "sum of the inner axis, 128 MiB",
        lambda: [normal(32 << 10, 1024)],
        lambda m, f, x: x.sum(1),
        lambda x: x.sum(1),
        True,
    ),
    Workload(
        "sum of the outer axis, 128 MiB",
        lambda: [normal(8192, 4096)],
        lambda m, f, x: x.sum(0),
        lambda x: x.sum(0),
        True,
    ),
    Workload(
        "mean of each channel",
        lambda: [normal(32, 64, 56, 56)],
        lambda m, f, x: x.mean((0, 2, 3)),
        lambda x: x.mean((0, 2, 3)),
    ),
    Workload(
        "std of each colour",
        lambda: [normal(1080, 1920, 3)],
        lambda m, f, x: x.std((0, 1)),
        lambda x: x.std((0, 1), ddof=1),
    ),
    Workload(
        "largest of each row",
        lambda: [normal(4096, 1000)],
        lambda m, f, x: x.amax(1),
        lambda x: x.max(1),
    ),
    Workload(
        "argmax over 21 planes",
        lambda: [normal(21, 512, 512)],
        lambda m, f, x: x.argmax(0),
        lambda x: x.argmax(0),
    ),
    Workload(
        "argmax over a vocabulary",
        lambda: [normal(8, VOCABULARY)],
        lambda m, f, x: x.argmax(-1),
        lambda x: x.argmax(-1),
    ),
    Workload(
        "unit embeddings",
        lambda: [normal(10_000, 384)],
        lambda m, f, x: x / x.norm(2, 1, True),
        lambda x: x / np.linalg.norm(x, axis=1, keepdims=True),
    ),
    Workload(
        "softmax over a vocabulary",
        lambda: [normal(8, VOCABULARY)],
        lambda m, f, x: x.softmax(-1),
        numpy_softmax,
    ),
    Workload(
        "log_softmax over a vocabulary",
        lambda: [normal(8, VOCABULARY)],
        lambda m, f, x: x.log_softmax(-1),
    ),
    Workload(
        "top 50 of a vocabulary",
        lambda: [normal(8, VOCABULARY)],
        lambda m, f, x: x.topk(50)[0],
        lambda x: numpy_top(x, 50),
    ),
    Workload(
        "sort a vocabulary", lambda: [normal(VOCABULARY)], lambda m, f, x: x.sort()[0], numpy_sort
    ),
    Workload(
        "cumsum of a vocabulary",
        lambda: [torch.rand(8, VOCABULARY)],
        lambda m, f, x: x.cumsum(-1),
        lambda x: x.cumsum(-1),
    ),
    Workload(
        "gather rows",
        lambda: [normal(30_522, 768), torch.randint(30_522, (4096,))],
        lambda m, f, x, i: x.index_select(0, i),
        lambda x, i: x.take(i, 0),
    ),
    Workload(
        "gather within rows",
        lambda: [normal(1024, 1024), torch.randint(1024, (1024, 512))],
        lambda m, f, x, i: x.gather(1, i),
        lambda x, i: np.take_along_axis(x, i, 1),
    ),
    Workload(
        "select by a mask", lambda: [normal(1 << 20)], lambda m, f, x: x[x > 1], lambda x: x[x > 1]
    ),
    Workload(
        "resize 1080p uint8 to 224, antialiased",
        lambda: [channels_last(pixels(1, 3, 1080, 1920))],
        lambda m, f, x: f.interpolate(x, (224, 224), mode="bilinear", antialias=True),
        tolerance=1.5,
    ),
    Workload(
        "resize 224 to 384, bicubic",
        lambda: [normal(8, 3, 224, 224)],
        lambda m, f, x: f.interpolate(x, (384, 384), mode="bicubic"),
    ),
    Workload(
        "max_pool2d", lambda: [normal(4, 64, 112, 112)], lambda m, f, x: f.max_pool2d(x, 3, 2, 1)
    ),
    Workload(
        "equal, uint8, 64 MiB each",
        lambda: [(x := pixels(64 << 20)), x.clone()],
        lambda m, f, x, y: m.equal(x, y),
        np.array_equal,
        True,
    ),
]


def seconds_per_call(call: Callable[[], object]) -> float:
    time.sleep(PAUSE_SECONDS)
    call()
    best = math.inf
    began = time.perf_counter()
    while (start := time.perf_counter()) - began < ROUND_SECONDS:
        call()
        best = min(best, time.perf_counter() - start)
    return best


def copy_speed(source: plait.Tensor) -> float:
    """Bytes read and written in a second."""
    out = plait.empty_like(source)
    return 2 * source.nbytes / seconds_per_call(lambda: out.copy_(source))


def measure(
    workload: Workload, threads: list[int], rounds: int, large: plait.Tensor
) -> list[float]:
    """Prints its row, and returns plait's lead for each number of threads."""
    inputs = workload.inputs()
    ours = [plait.from_dlpack(x) for x in inputs]
    calls = [
        lambda: workload.run(plait, plait.functional, *ours),
        lambda: workload.run(torch, torch.nn.functional, *inputs),
    ]
    if numpy := workload.numpy:
        arrays = [x.numpy() for x in inputs]
        calls.append(lambda: numpy(*arrays))
    result, expected = plait.from_values(calls[0]()), plait.from_values(calls[1]())
    if not result.allclose(expected, min(workload.tolerance, 0.02), workload.tolerance):
        raise SystemExit(f"{workload.name}: plait and PyTorch give different results")
    times, shares = [], []
    for count in threads:
        plait.set_num_threads(count)
        torch.set_num_threads(count)
        turns = [[seconds_per_call(call) for call in calls] for _ in range(rounds)]
        times.append([min(each) for each in zip(*turns, strict=True)])
        if workload.is_one_pass:
            moved = sum(x.nbytes for x in [*ours, result])
            shares.append(moved / times[-1][0] / max(copy_speed(large) for _ in range(rounds)))
    leads = [min(each[1:]) / each[0] for each in times]
    cells = [" / ".join(f"{each[i] * 1e6:.0f}" for each in times) for i in range(len(calls))]
    cells += [""] * (3 - len(calls))
    cells += [" / ".join(f"{lead:.1f}x" for lead in leads), " / ".join(f"{s:.0%}" for s in shares)]
    print(f"| {workload.name} | {' | '.join(cells)} |", flush=True)
    return leads


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--only", nargs="+", default=[""], help="text that a name must contain")
    arguments = parser.parse_args()
    torch.manual_seed(0)
    large = plait.ones(64 << 20)
    print(
        "| Workload | plait, us | PyTorch | NumPy | Lead | Of memory speed |\n" + "|---" * 6 + "|"
    )
    chosen = [each for each in WORKLOADS if any(text in each.name for text in arguments.only)]
    rows = [measure(each, arguments.threads, arguments.rounds, large) for each in chosen]
    for count, leads in zip(arguments.threads, zip(*rows, strict=True), strict=True):
        mean = statistics.geometric_mean(leads)
        print(f"{count} threads: geometric mean {mean:.2f}x, least {min(leads):.2f}x")


if __name__ == "__main__":
    main()
