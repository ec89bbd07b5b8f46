"""The error and the time of nn.Weight.quantize beside ggml's, which llama-quantize calls.

    python bench/quantize_blocks.py path/to/libggml-base.so [model-bf16.gguf]

Both run on one thread, with no importance matrix. Exits with 1 if plait's error is ever larger.
"""

import argparse
import ctypes
import sys
import timeit
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import gguf
import numpy as np
import plait

ROW = 1024
ROWS = 1024

Array = np.typing.NDArray[Any]
Kind = gguf.GGMLQuantizationType
Quantizer = Callable[[Array, Kind], Array]


def samples(model: str | None) -> Iterator[tuple[str, Array]]:
    rng = np.random.default_rng(0)
    normal = rng.standard_normal((ROWS, ROW))
    if model:
        matrices = [t for t in gguf.GGUFReader(model).tensors if len(t.shape) == 2]
        rows = [gguf.quants.dequantize(t.data[:64], t.tensor_type).ravel() for t in matrices]
        values = np.concatenate(rows)
        yield "model", values[: values.size // ROW * ROW].reshape(-1, ROW)
    yield "normal", normal
    yield "heavy-tailed", rng.standard_t(2, normal.shape)
    yield "uniform", rng.uniform(-1, 1, normal.shape)
    yield "constant", normal[:, :1].repeat(ROW, 1)
    yield "all-positive", np.abs(normal)
    yield "offset", normal + 10
    yield "half zeros", np.maximum(normal, 0)
    yield "tiny", normal * 1e-5


def ggml_quantize(library: ctypes.CDLL, values: Array, kind: Kind) -> Array:
    blocks = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
    sizes = map(ctypes.c_int64, (0, *values.shape))
    library.ggml_quantize_chunk(kind.value, values.ctypes, blocks.ctypes, *sizes, None)
    return blocks


def plait_quantize(values: Array, kind: Kind) -> Array:
    weight = plait.nn.Weight.quantize(plait.from_dlpack(values), kind.name.lower())
    return np.from_dlpack(weight.data())


def measure(quantize: Quantizer, values: Array, kind: Kind) -> tuple[float, float]:
    """The RMS error over that of the values, and nanoseconds for each value."""
    exact = values.astype(np.float64)
    miss = gguf.quants.dequantize(quantize(values, kind), kind) - exact
    seconds = min(timeit.repeat(lambda: quantize(values, kind), number=1, repeat=3))
    return float(np.linalg.norm(miss) / np.linalg.norm(exact)), seconds * 1e9 / values.size


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("library", type=ctypes.CDLL)
    parser.add_argument("model", nargs="?", help="the first 64 rows of each matrix are used")
    arguments = parser.parse_args()
    plait.set_num_threads(1)
    print(f"{'':20}{'error':>10}{'ggml':>10}{'ratio':>7}{'ns':>7}{'ggml':>7}")
    is_worse = False
    for name, sample in samples(arguments.model):
        for kind in Kind.Q8_0, Kind.Q4_0, Kind.Q4_K, Kind.Q6_K:
            values = sample.astype(np.float32)
            error, time = measure(plait_quantize, values, kind)
            theirs, their_time = measure(partial(ggml_quantize, arguments.library), values, kind)
            is_worse |= error > theirs
            errors = f"{error:10.3g}{theirs:10.3g}{error / theirs:7.3f}"
            print(f"{name:14}{kind.name:6}{errors}{time:7.2f}{their_time:7.2f}")
    return int(is_worse)


if __name__ == "__main__":
    sys.exit(main())
