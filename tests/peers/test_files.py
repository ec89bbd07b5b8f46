"""The plait command beside Python's safetensors, NumPy and PyTorch.

PLAIT_CLI names the built command. The two real models are downloaded on first use.
"""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
from huggingface_hub import hf_hub_download, save_torch_state_dict
from safetensors import safe_open
from safetensors.torch import load_file, save_file

MODELS = ["sentence-transformers/all-MiniLM-L6-v2", "distilbert/distilgpt2"]
FLOATS = [
    "float64",
    "float32",
    "float16",
    "bfloat16",
    "float8_e4m3fn",
    "float8_e5m2",
    "float8_e4m3fnuz",
    "float8_e5m2fnuz",
]
OTHERS = ["bool", "complex64", *(f"{u}int{bits}" for u in ("", "u") for bits in (8, 16, 32, 64))]


def plait(*arguments: object) -> subprocess.CompletedProcess[str]:
    command = [os.environ["PLAIT_CLI"], *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 0, result.stderr
    return result


def bits(tensor: torch.Tensor) -> torch.Tensor:
    return tensor.reshape(-1).view(torch.uint8)


def assert_same(actual: dict[str, torch.Tensor], expected: dict[str, torch.Tensor]) -> None:
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(bits(actual[name]), bits(tensor)), name


def converted(tensors: dict[str, torch.Tensor], dtype: str) -> dict[str, torch.Tensor]:
    target = getattr(torch, dtype)
    return {name: t.to(target) if t.is_floating_point() else t for name, t in tensors.items()}


def metadata(path: str | Path) -> Any:
    with safe_open(path, "pt") as file:
        return file.metadata()


def every_dtype() -> dict[str, torch.Tensor]:
    values = torch.rand(5, 37, generator=torch.Generator().manual_seed(0)) * 100
    tensors = {name: values.to(getattr(torch, name)) for name in FLOATS + OTHERS}
    return tensors | {"scalar": torch.tensor(-1.5), 'é\n"\x1b': torch.zeros(2, 0)}


@pytest.mark.parametrize("dtype", ["bfloat16", "float8_e4m3fn"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.models
def test_real_model_converts_as_in_pytorch(model: str, dtype: str, tmp_path: Path) -> None:
    source = hf_hub_download(model, "model.safetensors")
    out = tmp_path / "out.safetensors"
    plait("convert", source, out, "--dtype", dtype)
    assert_same(load_file(out), converted(load_file(source), dtype))
    assert metadata(out) == metadata(source)
    out.unlink()


@pytest.mark.parametrize("scaling", ["tensor", "channel"])
@pytest.mark.parametrize("model", MODELS)
@pytest.mark.models
def test_real_model_is_scaled_as_in_pytorch(model: str, scaling: str, tmp_path: Path) -> None:
    source = hf_hub_download(model, "model.safetensors")
    out = tmp_path / "out.safetensors"
    report = plait("convert", source, out, "--dtype", "float8_e4m3fn", "--scale", scaling).stdout
    expected = load_file(source)
    noise = signal = 0.0
    for name, weight in list(expected.items()):
        if weight.dim() != 2 or not weight.is_floating_point():
            continue
        peak = weight.abs().amax(1, keepdim=True)
        scale = (peak if scaling == "channel" else peak.max().view(1)) / 448
        expected[name] = (weight / scale).to(torch.float8_e4m3fn)
        expected[name + "_scale"] = scale
        noise += torch.dist(expected[name].float() * scale, weight.double()).item() ** 2
        signal += weight.double().norm().item() ** 2
    assert_same(load_file(out), expected)
    assert f"relative RMS error {(noise / signal) ** 0.5:.2%}" in report
    out.unlink()


@pytest.mark.parametrize("dtype", ["bfloat16", "float16", "float32"])
@pytest.mark.parametrize(
    ("scale_name", "block"),
    [("scale_weight", (300, 200)), ("weight_scale", (1, 200)), ("weight_scale_inv", (128, 128))],
)
def test_scales_are_applied_as_in_pytorch(
    scale_name: str, block: tuple[int, int], dtype: str, tmp_path: Path
) -> None:
    generator = torch.Generator().manual_seed(0)
    codes = (torch.randn(300, 200, generator=generator) * 90).to(torch.float8_e4m3fn)
    scale = torch.rand(-(-300 // block[0]), -(-200 // block[1]), generator=generator) / 1000
    layer = {"weight": codes, scale_name: scale, "input_scale": torch.tensor(0.02)}
    save_file({f"fc.{name}": tensor for name, tensor in layer.items()}, tmp_path / "in")
    plait("convert", tmp_path / "in", tmp_path / "out", "--dtype", dtype)
    spread = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:300, :200]
    assert_same(
        load_file(tmp_path / "out"), converted({"fc.weight": codes.float() * spread}, dtype)
    )


@pytest.mark.parametrize("dtype", FLOATS)
def test_file_has_the_bytes_that_safetensors_writes(dtype: str, tmp_path: Path) -> None:
    note = {"note": 'a\tb "c" \\ é \x01'}
    save_file(every_dtype(), tmp_path / "in", note)
    save_file(converted(every_dtype(), dtype), tmp_path / "expected", note)
    plait("convert", tmp_path / "in", tmp_path / "out", "--dtype", dtype)
    assert (tmp_path / "out").read_bytes() == (tmp_path / "expected").read_bytes()


def test_foreign_dtypes_pass_through(tmp_path: Path) -> None:
    codes = torch.arange(6, dtype=torch.uint8).view(2, 3)
    tensors = {
        "f4": codes.view(torch.float4_e2m1fn_x2),
        "scale": codes.clone().view(torch.float8_e8m0fnu),
    }
    save_file(tensors | {"w": torch.ones(3)}, tmp_path / "in")
    plait("convert", tmp_path / "in", tmp_path / "out", "--dtype", "float16")
    assert_same(load_file(tmp_path / "out"), tensors | {"w": torch.ones(3, dtype=torch.float16)})


def test_inspect_json_agrees(tmp_path: Path) -> None:
    tensors = every_dtype()
    note = {"\u202e\x7f": '"\\\n😀'}
    save_file(tensors, tmp_path / "in", note)
    listing = json.loads(plait("inspect", "--json", tmp_path / "in").stdout)
    assert listing["metadata"] == note
    assert {t["name"]: (t["dtype"], t["shape"], t["bytes"]) for t in listing["tensors"]} == {
        name: (str(t.dtype).removeprefix("torch."), list(t.shape), t.nbytes)
        for name, t in tensors.items()
    }


def test_shards_written_by_huggingface_hub(tmp_path: Path) -> None:
    tensors = {f"layer.{i}.weight": torch.arange(300.0) * i for i in range(7)}
    name = "model.safetensors.index.json"
    save_torch_state_dict(tensors, tmp_path, max_shard_size="3KB")
    (tmp_path / "out").mkdir()
    plait("convert", tmp_path / name, tmp_path / "out" / name, "--dtype", "bfloat16")
    before = json.loads((tmp_path / name).read_text())
    after = json.loads((tmp_path / "out" / name).read_text())
    assert after["weight_map"] == before["weight_map"]
    assert after["metadata"]["total_size"] * 2 == before["metadata"]["total_size"]
    loaded = {n: load_file(tmp_path / "out" / shard)[n] for n, shard in after["weight_map"].items()}
    assert_same(loaded, converted(tensors, "bfloat16"))


@pytest.mark.parametrize("version", [(1, 0), (2, 0), (3, 0)])
@pytest.mark.parametrize("layout", ["<C", "<F", ">C", ">F"])
def test_npy_is_read_and_written_as_in_numpy(
    version: tuple[int, int], layout: str, tmp_path: Path
) -> None:
    random = np.random.default_rng(0)
    codes = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]
    for code in codes:
        for shape in [(), (0,), (5,), (2, 0, 3), (3, 4, 5), (1,) * 15 + (2,)]:
            values = np.asarray(random.uniform(0, 100, shape))
            native = np.asarray(values * (1 + 2j) if code[0] == "c" else values).astype(code)
            stored = native.astype(layout[0] + code, order="F" if layout[1] == "F" else "C")
            with (tmp_path / "in.npy").open("wb") as file:
                np.lib.format.write_array(file, stored, version)
            np.save(tmp_path / "expected.npy", native)
            plait("convert", tmp_path / "in.npy", tmp_path / "out.npy")
            assert (tmp_path / "out.npy").read_bytes() == (tmp_path / "expected.npy").read_bytes()


def test_npy_converts_to_safetensors(tmp_path: Path) -> None:
    array = np.asfortranarray(np.random.default_rng(0).normal(size=(700, 3, 900)), np.float32)
    np.save(tmp_path / "w.npy", array)
    plait("convert", tmp_path / "w.npy", tmp_path / "out.safetensors", "--dtype", "bfloat16")
    assert_same(load_file(tmp_path / "out.safetensors"), {"w": torch.from_numpy(array).bfloat16()})
