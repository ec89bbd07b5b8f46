"""Forms of operators that the node tests lack, with seeded attributes, beside ONNX Runtime."""

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import plait
import pytest

Random = np.random.Generator
# An operator, its inputs, how many outputs it has, and its attributes.
Case = tuple[str, list[np.ndarray | None], int, dict[str, Any]]


def floats(random: Random, *sizes: Any) -> np.ndarray:
    return random.standard_normal(sizes, dtype=np.float32)


def counts(random: Random, low: int, high: int, size: int) -> list[int]:
    return [int(x) for x in random.integers(low, high + 1, size)]


def convolution(random: Random) -> Case:
    axes, groups = int(random.integers(1, 4)), int(random.choice([1, 1, 2, 19]))
    inputs, outputs = random.choice([1, 1, 3, 16], 2)
    attributes: dict[str, Any] = {
        "group": groups,
        "strides": counts(random, 1, 3, axes),
        "dilations": counts(random, 1, 2, axes),
        "pads": counts(random, 0, 2, 2 * axes),
    }
    x = floats(random, 2, groups * inputs, *counts(random, 5, 8, axes))
    kernel, bias = counts(random, 1, 3, axes), floats(random, groups * outputs)
    if random.random() < 0.5:
        return "Conv", [x, floats(random, groups * outputs, inputs, *kernel), bias], 1, attributes
    attributes["output_padding"] = [s - 1 for s in attributes["strides"]]
    weight = floats(random, groups * inputs, outputs, *kernel)
    return "ConvTranspose", [x, weight, bias], 1, attributes


def pooling(random: Random) -> Case:
    axes = int(random.integers(1, 4))
    attributes: dict[str, Any] = {
        "kernel_shape": counts(random, 2, 3, axes),
        "strides": counts(random, 1, 3, axes),
        "pads": counts(random, 0, 1, 2 * axes),
        "ceil_mode": int(random.integers(2)),
    }
    x = floats(random, 2, 3, *counts(random, 4, 7, axes))
    if random.random() < 0.5:
        return "MaxPool", [x], 2, attributes | {"storage_order": int(random.integers(2))}
    return "AveragePool", [x], 1, attributes | {"count_include_pad": int(random.integers(2))}


def resize(random: Random) -> Case:
    transforms = ["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]
    attributes = {
        "mode": str(random.choice(["nearest", "linear", "cubic"])),
        "coordinate_transformation_mode": str(random.choice(transforms)),
        "nearest_mode": str(random.choice(["floor", "ceil", "round_prefer_floor"])),
    }
    scales = np.array([1, 1, *random.choice([0.5, 0.6, 1, 1.5, 2, 3], 2)], np.float32)
    return "Resize", [floats(random, 1, 2, 7, 10), None, scales], 1, attributes


def recurrence(random: Random) -> Case:
    op, gates = [("RNN", 1), ("GRU", 3), ("LSTM", 4)][random.integers(3)]
    direction = str(random.choice(["forward", "reverse", "bidirectional"]))
    d = 2 if direction == "bidirectional" else 1
    attributes: dict[str, Any] = {"direction": direction, "hidden_size": 5}
    inputs = [floats(random, *s) for s in [(4, 3, 6), (d, 5 * gates, 6), (d, 5 * gates, 5)]]
    inputs += [floats(random, d, 10 * gates), np.array([4, random.integers(2), 3], np.int32)]
    inputs += [floats(random, d, 3, 5)]
    if op == "GRU":
        attributes["linear_before_reset"] = int(random.integers(2))
    if op == "LSTM":
        inputs += [floats(random, d, 3, 5), floats(random, d, 15)][: random.integers(3)]
        attributes["input_forget"] = int(random.integers(2))
    if random.random() < 0.3:
        attributes["clip"] = 0.8
    return op, [*inputs], 3 if op == "LSTM" else 2, attributes


def matmul_n_bits(random: Random) -> Case:
    bits, block = int(random.choice([4, 8])), int(random.choice([16, 32]))
    k, n = int(random.choice([64, 80])), 21
    blocks = -(-k // block)
    codes = random.integers(0, 256, (n, blocks, block * bits // 8), np.uint8)
    zeros = random.integers(0, 256, (n, -(-blocks * bits // 8)), np.uint8)
    inputs = [floats(random, 2, 3, k), codes, floats(random, n, blocks) / 2**bits]
    attributes = {"K": k, "N": n, "bits": bits, "block_size": block}
    more = [zeros if random.random() < 0.5 else None, None, floats(random, n)]
    return "com.microsoft.MatMulNBits", [*inputs, *more], 1, attributes


def fused(random: Random) -> Case:
    x, skip, (a, b, c) = floats(random, 2, 3, 8), floats(random, 2, 3, 8), floats(random, 3, 8)
    ids = random.integers(0, 2, (2, 3), np.int32)
    codes = random.integers(-60, 60, (8, 8), np.int8)
    cases: list[tuple[str, list[np.ndarray | None]]] = [
        ("Gelu", [x]),
        ("BiasGelu", [x, a]),
        ("FastGelu", [x, a]),
        ("QuickGelu", [x]),
        ("SkipLayerNormalization", [x, skip, a, b, c]),
        ("SkipSimplifiedLayerNormalization", [x, skip, a, b]),
        ("EmbedLayerNormalization", [ids, 1 - ids, x[0], x[1], skip[0], a, b]),
        ("DynamicQuantizeMatMul", [x, codes, abs(a) / 60, None, b]),
    ]
    op, inputs = cases[random.integers(len(cases))]
    return f"com.microsoft.{op}", inputs, 2 if op.startswith("Embed") else 1, {}


def fused_product(random: Random) -> Case:
    kinds = [("Relu", []), ("Tanh", []), ("LeakyRelu", [0.3]), ("HardSigmoid", [0.4, 0.3])]
    activation, parameters = kinds[random.integers(len(kinds))]
    attributes: dict[str, Any] = {"activation": activation}
    form = random.integers(3)
    if form == 0:
        if random.random() < 0.3:
            attributes["activation"], parameters = "Clip", [float(random.choice([-1, 0])), 2.0]
        if parameters:
            attributes["activation_params"] = parameters
        inputs = [floats(random, *s) for s in [(2, 3, 5, 5), (4, 3, 3, 3), (4,), (2, 4, 3, 3)]]
        return "com.microsoft.FusedConv", [*inputs[: random.integers(2, 5)]], 1, attributes
    flags = ["transA", "transB", "transBatchA", "transBatchB"][: 2 * form]
    product = {name: int(random.integers(2)) for name in flags} | {"alpha": 0.5}
    if form == 2:
        return "com.microsoft.FusedMatMul", [*floats(random, 2, 3, 3, 3, 3)], 1, product
    attributes |= dict(zip(["activation_alpha", "activation_beta"], parameters, strict=False))
    return "com.microsoft.FusedGemm", [*floats(random, 3, 4, 4)], 1, attributes | product


def gather_blocks(random: Random) -> Case:
    bits, kind = int(random.choice([2, 4, 8])), str(random.choice(["UINT8", "UINT4", "INT4"]))
    sizes = [(5, 48 * bits // 8), (5, -(-3 * bits // 8))]
    if kind != "UINT8":
        bits, sizes = 4, [(5, 40), (5, 3)]
    dtype = onnx.helper.tensor_dtype_to_np_dtype(getattr(onnx.TensorProto, kind))
    table, zeros = (random.integers(0, 256, s, np.uint8).astype(dtype) for s in sizes)
    inputs = [table, random.integers(-5, 5, (2, 3)), floats(random, 5, 3), zeros]
    attributes = {"bits": bits, "block_size": 16}
    return "com.microsoft.GatherBlockQuantized", [*inputs[: random.integers(3, 5)]], 1, attributes


def integer_convolution(random: Random) -> Case:
    x, weight = (random.integers(0, 256, s, np.uint8) for s in [(1, 4, 6, 5), (6, 2, 3, 2)])
    zero_points = [np.array(z, np.uint8) for z in random.integers(0, 256, 2)]
    attributes = {"group": 2, "pads": counts(random, 0, 1, 4)}
    return "ConvInteger", [x, weight, *zero_points], 1, attributes


def grid_sample(random: Random) -> Case:
    attributes = {
        "mode": str(random.choice(["nearest", "linear", "cubic"])),
        "padding_mode": str(random.choice(["zeros", "border", "reflection"])),
        "align_corners": int(random.integers(2)),
    }
    return "GridSample", [floats(random, 2, 2, 4, 5), floats(random, 2, 3, 4, 2)], 1, attributes


def of_codes(random: Random) -> Case:
    def coding() -> list[np.ndarray]:
        scale = random.uniform(0.02, 0.04)
        return [np.array(scale, np.float32), np.array(random.integers(100, 150), np.uint8)]

    def coded(*sizes: int) -> list[np.ndarray]:
        return [random.integers(0, 256, sizes, np.uint8), *coding()]

    x, y, bias = coded(2, 3, 3, 3), coding(), random.integers(-999, 999, 5, np.int32)
    cases: list[tuple[str, list[np.ndarray], dict[str, Any]]] = [
        ("QLinearAdd", [*x, *coded(3, 1, 1), *y], {}),
        ("QLinearMul", [*x, *coded(3), *y], {}),
        ("QLinearSigmoid", [*x, *y], {}),
        ("QLinearLeakyRelu", [*x, *y], {"alpha": 0.2}),
        (
            "QLinearSoftmax",
            [*x, np.array(1 / 256, np.float32), np.array(0, np.uint8)],
            {"axis": 2, "opset": int(random.choice([11, 13]))},
        ),
        ("QLinearConcat", [*y, *x, *coded(2, 1, 3, 3)], {"axis": 1}),
        ("QLinearWhere", [random.random(3) < 0.5, *x, *coded(3, 1), *y], {}),
        ("QLinearAveragePool", [*x, *y], {"kernel_shape": [2, 2], "pads": [1, 0, 0, 1]}),
        ("QLinearGlobalAveragePool", [*x, *y], {}),
        ("QGemm", [*coded(2, 3), *coded(5, 3), bias, *y[: 2 * random.integers(2)]], {"transB": 1}),
        ("DequantizeLinear", x, {}),
        ("QuantizeLinear", [floats(random, 9), *y], {}),
    ]
    op, inputs, attributes = cases[random.integers(len(cases))]
    return f"com.microsoft.{op}", [*inputs], 1, attributes


def lstm_of_codes(random: Random) -> Case:
    """One step from values that are codes already, as only ONNX Runtime would round them."""
    x, hidden = random.integers(0, 2, (2, 2, 3, 4)).astype(np.float32)
    sizes = (2, 16)[: random.integers(1, 3)]
    w, r = random.integers(-60, 60, (2, 2, 4, 16), np.int8)
    of_w, of_r = ([abs(floats(random, *sizes)) / 60, np.zeros(sizes, np.int8)] for _ in "wr")
    inputs = [x[:1], w, r, floats(random, 2, 32), None, hidden, None, None, *of_w, *of_r]
    attributes = {"direction": "bidirectional", "hidden_size": 4}
    return "com.microsoft.DynamicQuantizeLSTM", inputs, 3, attributes


@pytest.mark.parametrize(
    "make",
    [
        *(convolution, pooling, resize, grid_sample, recurrence, fused, fused_product),
        *(matmul_n_bits, gather_blocks, integer_convolution, of_codes, lstm_of_codes),
    ],
)
def test_a_node_gives_what_onnx_runtime_does(make: Callable[[Random], Case]) -> None:
    for seed in range(60):
        op, inputs, count, attributes = make(np.random.default_rng(seed))
        domain, _, op = op.rpartition(".")
        names = ["" if x is None else f"x{i}" for i, x in enumerate(inputs)]
        outputs = [f"y{i}" for i in range(count)]
        weights = [
            onnx.numpy_helper.from_array(x, name)
            for x, name in zip(inputs, names, strict=True)
            if x is not None
        ]
        fed = weights.pop(1 if op == "GatherBlockQuantized" else 0)
        graph = onnx.helper.make_graph(
            [onnx.helper.make_node(op, names, outputs, domain=domain, **attributes)],
            op,
            [onnx.helper.make_tensor_value_info(fed.name, fed.data_type, fed.dims)],
            [onnx.ValueInfoProto(name=name) for name in outputs],
            weights,
        )
        opsets = [onnx.helper.make_opsetid(*opset) for opset in [("", 22), ("com.microsoft", 1)]]
        file = onnx.helper.make_model(
            graph, opset_imports=opsets, ir_version=10
        ).SerializeToString()
        feed = {fed.name: onnx.numpy_helper.to_array(fed).copy()}
        theirs = onnxruntime.InferenceSession(file).run(None, feed)
        for got, wanted in zip(plait.onnx.Model.load(file).run(feed).values(), theirs, strict=True):
            np.testing.assert_allclose(
                np.from_dlpack(got), wanted, 1e-4, 1e-4, err_msg=f"{op} {attributes}", strict=True
            )
