"""nn.Weight against the gguf package, and its layers against PyTorch in float64."""

import gguf
import numpy as np
import plait
import pytest
import torch
from plait.nn import Weight

FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "iq4_xs", "mxfp4"]
FORMATS += [f"q{bits}_k" for bits in range(2, 7)]

SAMPLES = {
    "normal": lambda rng, shape: rng.standard_normal(shape),
    "heavy-tailed": lambda rng, shape: rng.standard_t(2, shape),
    "constant": lambda rng, shape: rng.standard_normal((shape[0], 1)).repeat(shape[1], 1),
    "all-positive": lambda rng, shape: np.abs(rng.standard_normal(shape)),
    "tiny": lambda rng, shape: rng.standard_normal(shape) * 1e-5,
    "ties": lambda rng, shape: rng.integers(-16, 17, shape) / 2,
    "signed zeros": lambda rng, shape: rng.standard_normal(shape) * 0,
}

# The relative RMS errors of llama.cpp's ggml_quantize_chunk on those samples, as Q4_K and as Q6_K.
GGML_ERRORS = {
    "normal": (0.07147, 0.01778),
    "heavy-tailed": (0.09142, 0.02942),
    "constant": (0.0001935, 0.0002164),
    "all-positive": (0.04245, 0.01776),
    "tiny": (0.09322, 1),
    "ties": (0.05347, 0.009598),
}

share = plait.from_dlpack


def kind_of(name):
    return gguf.GGMLQuantizationType[name.upper()]


def sample(name):
    return SAMPLES[name](np.random.default_rng(0), (128, 512)).astype(np.float32)


def blocks_of(values, name):
    return np.from_dlpack(Weight.quantize(share(values), name).data())


@pytest.mark.parametrize("name", FORMATS)
def test_random_blocks_dequantize_bit_for_bit(name):
    values, size = gguf.GGML_QUANT_SIZES[kind_of(name)]
    assert plait.nn.block_size(name) == (values, size)
    blocks = np.random.default_rng(0).integers(0, 256, (67, 2048 // values * size), np.uint8)
    with np.errstate(all="ignore"):
        expected = gguf.quants.dequantize(blocks, kind_of(name))
    is_number = ~np.isnan(expected)
    plain = Weight.from_blocks(share(blocks), name)
    for weight in plain, plain.packed():
        assert (weight.format, weight.shape) == (name, expected.shape)
        found = np.from_dlpack(weight.dequantize())
        assert np.array_equal(np.isnan(found), ~is_number)
        assert np.array_equal(found.view(np.int32)[is_number], expected.view(np.int32)[is_number])
        assert np.array_equal(np.from_dlpack(weight.data()), blocks)


@pytest.mark.parametrize("values", SAMPLES)
@pytest.mark.parametrize("name", ["q8_0", "q4_0"])
def test_plain_formats_get_the_bytes_of_gguf(name, values):
    x = sample(values)
    assert np.array_equal(blocks_of(x, name), gguf.quants.quantize(x, kind_of(name)))


@pytest.mark.parametrize("values", GGML_ERRORS)
def test_k_formats_are_closer_than_those_of_ggml(values):
    x = sample(values)
    for name, theirs in zip(["q4_k", "q6_k"], GGML_ERRORS[values], strict=True):
        miss = gguf.quants.dequantize(blocks_of(x, name), kind_of(name)) - x.astype(np.float64)
        assert np.linalg.norm(miss) / np.linalg.norm(x) < theirs


def test_a_weight_describes_itself():
    codes = plait.full((2, 3), 7, dtype=plait.int8)
    weight = Weight(codes, plait.QuantParams(plait.full((), 0.5)))
    assert repr(weight) == "Weight(scaled i8[2, 3])"
    assert (weight.format, weight.size(), weight.size(-1)) == ("scaled", (2, 3), 3)
    assert (weight.nbytes, weight.device) == (10, codes.device)
    assert weight.packed().is_packed() and not weight.to("cpu").is_packed()
    assert weight.dequantize(torch.bfloat16).equal(plait.full((2, 3), 3.5, dtype="bf16"))
    assert Weight(plait.ones(2, 3)).format == "dense" and plait.nn.block_size("dense") is None


ACTIVATIONS = {
    "none": lambda x: x,
    "relu": torch.relu,
    "gelu": torch.nn.functional.gelu,
    "gelu_tanh": lambda x: torch.nn.functional.gelu(x, approximate="tanh"),
    "silu": torch.nn.functional.silu,
}


@pytest.mark.parametrize(("precision", "tolerance"), [("exact", 1e-5), ("fast", 0.1)])
@pytest.mark.parametrize("activation", ACTIVATIONS)
def test_linear_takes_weights_and_tensors_with_its_options(activation, precision, tolerance):
    torch.manual_seed(0)
    x, bias, gate, residual = torch.randn(5, 256) / 16, torch.randn(19), *torch.rand(2, 5, 19)
    weight = Weight.quantize(share(torch.randn(19, 256)), "q4_k")
    sums = x.double() @ torch.from_dlpack(weight.dequantize()).double().T + bias
    expected = (ACTIVATIONS[activation](sums) * gate + residual).float()
    options = {"activation": activation, "multiplier": share(gate), "precision": precision}
    results = [
        plait.functional.linear(share(x), weight, share(bias), residual=share(residual), **options)
    ]
    for given in weight, weight.dequantize():
        out = share(residual.clone())
        results.append(plait.nn.linear(out, share(x), given, share(bias), residual=out, **options))
    for result in results:
        torch.testing.assert_close(torch.from_dlpack(result), expected, atol=tolerance, rtol=0)


def test_embedding_takes_a_weight():
    blocks = gguf.quants.quantize(sample("normal"), kind_of("q5_1"))
    table, ids = Weight.from_blocks(share(blocks), "q5_1"), share(np.array([127, 0]))
    expected = share(gguf.quants.dequantize(blocks, kind_of("q5_1"))[[127, 0]])
    assert plait.nn.embedding(plait.empty(2, 512), table, ids).equal(expected)
    assert plait.functional.embedding(ids, table).equal(expected)


def test_unknown_names_are_refused():
    x = plait.ones(32, 32)
    with pytest.raises(plait.Error, match="iq2_xxs"):
        Weight.quantize(x, "iq2_xxs")
    for keyword in "activation", "precision":
        with pytest.raises(plait.Error, match="swift"):
            plait.nn.linear(plait.empty(32, 32), x, x, **{keyword: "swift"})
