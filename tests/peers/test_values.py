"""`plait diff` and `plait inspect --stats`, beside NumPy, PyTorch and gguf."""

import json
import os
import subprocess

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import save_file
from test_gguf import FORMATS, finish

FLOATS = ["float8_e4m3fn", "float8_e5m2", "float16", "bfloat16", "float32", "float64"]
INTEGERS = ["bool"] + [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
SHAPE = (301, 512)  # over two pieces


def tensors_of(*arguments):
    line = [os.environ["PLAIT_CLI"], *map(str, arguments), "--json"]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    assert result.stderr == ""
    return {tensor["name"]: tensor for tensor in json.loads(result.stdout)["tensors"]}


def assert_statistics(path, values):
    found = tensors_of("inspect", path, "--stats")["x"]["stats"]
    finite = values[np.isfinite(values)]
    assert (found["min"], found["max"]) == (finite.min(), finite.max())
    assert (found["nan"], found["inf"]) == (np.isnan(values).sum(), np.isinf(values).sum())
    assert found["mean"] == pytest.approx(finite.mean(), abs=1e-6 * np.abs(finite).mean())


def assert_errors(a_path, b_path, a, b):
    found = tensors_of("diff", a_path, b_path, "--atol", 0.01, "--rtol", 0.02)["x"]
    assert found["differing"] == (~np.isclose(b, a, 0, 0, equal_nan=True)).sum()
    assert found["beyond_tolerance"] == (~np.isclose(b, a, 0.02, 0.01, equal_nan=True)).sum()
    finite = np.isfinite(a) & np.isfinite(b)
    a, errors = a[finite], np.abs(b[finite] - a[finite])
    expected = {
        "max_abs_error": errors.max(),
        "max_rel_error": (errors[a != 0] / np.abs(a[a != 0])).max(),
        "relative_rms_error": np.linalg.norm(errors) / np.linalg.norm(a),
    }
    assert {key: found[key] for key in expected} == pytest.approx(expected, rel=1e-10)


def check(path, values, tmp_path):
    """That the tensor x of the file has these values."""
    values = np.asarray(values, np.float64)
    assert_statistics(path, values)
    noise = np.random.default_rng(0).normal(0, 0.02, values.shape)
    noise.ravel()[: values.size // 2] = 0
    for dtype, order in (np.float32, "C"), (">f8", "F"):
        other = (values * (1 + noise)).astype(dtype, order=order)
        np.save(tmp_path / "x.npy", other)
        assert_errors(path, tmp_path / "x.npy", values, other.astype(np.float64))


@pytest.mark.parametrize("dtype", FLOATS + INTEGERS)
def test_every_dtype(dtype, tmp_path):
    values = torch.randn(SHAPE, generator=torch.Generator().manual_seed(0)) * 20
    if dtype in FLOATS:
        values[200, :3] = torch.tensor([np.nan, np.inf, -np.inf])
    tensor = (values.abs() if dtype[0] == "u" else values).to(getattr(torch, dtype))
    save_file({"x": tensor}, tmp_path / "a")
    check(tmp_path / "a", tensor.double().numpy(), tmp_path)


@pytest.mark.parametrize("name", FORMATS)
def test_every_block_format(name, tmp_path):
    kind = gguf.GGMLQuantizationType[name.upper()]
    shape = gguf.quant_shape_to_byte_shape(SHAPE, kind)
    blocks = np.random.default_rng(0).integers(0, 256, shape, np.uint8) & 0xBF  # finite scales
    if name == "mxfp4":
        blocks[:, ::17] = 120 + blocks[:, ::17] % 16
    writer = gguf.GGUFWriter(tmp_path / "a", "test")
    writer.add_tensor("x", blocks, raw_dtype=kind)
    finish(writer)
    check(tmp_path / "a", gguf.quants.dequantize(blocks, kind), tmp_path)


@pytest.mark.parametrize(
    ("dtype", "ending", "block"),
    [(torch.float8_e4m3fn, "_scale_inv", (128, 128)), (torch.int8, "_scale", (1, 512))],
)
def test_codes_count_with_their_scales(dtype, ending, block, tmp_path):
    torch.manual_seed(0)
    codes = (torch.randn(SHAPE) * 20).to(dtype)
    scales = torch.rand(-(-SHAPE[0] // block[0]), SHAPE[1] // block[1])
    spread = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[: SHAPE[0]]
    save_file({"x": codes, "x" + ending: scales}, tmp_path / "a")
    check(tmp_path / "a", (codes.float() * spread).numpy(), tmp_path)


def test_a_complex_number_counts_as_its_two_parts(tmp_path):
    a, b = np.random.default_rng(0).normal(size=(2, 200)).astype(np.float32)
    np.save(tmp_path / "x.npy", a.view(np.complex64))
    np.save(tmp_path / "y.npy", b.astype(np.float64).view(np.complex128))
    assert_statistics(tmp_path / "x.npy", a.astype(np.float64))
    assert_errors(tmp_path / "x.npy", tmp_path / "y.npy", *np.float64([a, b]))
