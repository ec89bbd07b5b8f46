"""GGUF files beside the gguf package's reader and writer. PLAIT_CLI names the built command."""

import json
import os
import subprocess
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import plait
import pytest
from gguf import GGMLQuantizationType as Type
from gguf import GGUFValueType as ValueType
from safetensors.numpy import load_file, save_file

FORMATS = ["q4_0", "q4_1", "q5_0", "q5_1", "q8_0", "iq4_nl", "iq4_xs", "mxfp4"]
FORMATS += [f"q{bits}_k" for bits in range(2, 7)]
DTYPES = ["float16", "float32", "float64", "int8", "int16", "int32", "int64"]
SCALARS = {
    "uint8": 255,
    "int8": -128,
    "uint16": 65535,
    "int16": -32768,
    "uint32": 2**32 - 1,
    "int32": -(2**31),
    "uint64": 2**64 - 1,
    "int64": -(2**63),
    "float32": 0.15625,
    "float64": 0.1,
    "bool": True,
    "string": "é\n☃",
}


def command(*arguments: object) -> str:
    line = [os.environ["PLAIT_CLI"], *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=True).stdout


def finish(writer: gguf.GGUFWriter) -> None:
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def random_blocks(kind: Type, *rows: int) -> Any:
    """Rows of two blocks. With bit 6 of every byte clear, no scale is NaN or infinite."""
    row_bytes = 2 * gguf.GGML_QUANT_SIZES[kind][1]
    return np.random.default_rng(kind).integers(0, 256, (*rows, row_bytes), np.uint8) & 0xBF


def write_blocks(path: Path, kinds: list[Type]) -> None:
    writer = gguf.GGUFWriter(path, "test")
    for kind in kinds:
        writer.add_tensor(kind.name, random_blocks(kind, 2, 3), raw_dtype=kind)
    finish(writer)


def their_metadata(path: Path) -> dict[str, tuple[list[str], Any]]:
    return {
        name: ([kind.name.lower() for kind in field.types], field.contents())
        for name, field in gguf.GGUFReader(path).fields.items()
        if not name.startswith("GGUF.")
    }


def their_tensors(path: Path) -> dict[str, tuple[Type, list[int], bytes]]:
    return {
        tensor.name: (tensor.tensor_type, tensor.shape.tolist(), tensor.data.tobytes())
        for tensor in gguf.GGUFReader(path).tensors
    }


def test_block_formats_load_as_weights_and_convert_to_their_values(tmp_path):
    write_blocks(tmp_path / "m.gguf", [Type[name.upper()] for name in FORMATS])
    loaded = plait.load(tmp_path / "m.gguf")
    command("convert", tmp_path / "m.gguf", tmp_path / "m.safetensors")
    converted = load_file(tmp_path / "m.safetensors")
    for name in FORMATS:
        kind = Type[name.upper()]
        expected = gguf.dequantize(random_blocks(kind, 2, 3), kind)
        weight = loaded[kind.name]
        assert (weight.format, weight.shape) == (name, expected.shape)
        np.testing.assert_array_equal(np.from_dlpack(weight.dequantize()), expected)
        np.testing.assert_array_equal(converted[kind.name], expected)
    plait.save(loaded, tmp_path / "saved.gguf")
    assert their_tensors(tmp_path / "saved.gguf") == their_tensors(tmp_path / "m.gguf")
    with pytest.raises(plait.Error, match="dequantize"):
        plait.save(loaded, tmp_path / "saved.safetensors")


def test_every_type_is_listed_and_copied(tmp_path):
    # The package's Q8_1, which no model holds, has 4 bytes more than llama.cpp's.
    kinds = [kind for kind in Type if kind != Type.Q8_1]
    write_blocks(tmp_path / "m.gguf", kinds)
    theirs = their_tensors(tmp_path / "m.gguf")
    file = plait.io.GgufFile(tmp_path / "m.gguf")
    assert len(file.entries()) == len(kinds)
    for entry in file.entries():
        data = np.from_dlpack(file.bytes(entry.name)).tobytes()
        assert (Type[entry.type], list(entry.sizes[::-1]), data) == theirs[entry.name]
    with pytest.raises(plait.Error, match="as TQ1_0, which plait cannot read"):
        file.weight("TQ1_0")
    command("convert", tmp_path / "m.gguf", tmp_path / "copy.gguf")
    assert their_tensors(tmp_path / "copy.gguf") == theirs


@pytest.mark.parametrize("alignment", [8, 32, 4096])
def test_a_saved_file_has_the_bytes_that_the_package_writes(alignment, tmp_path):
    arrays = {name: np.arange(15, dtype=name).reshape(3, 5).T for name in DTYPES}
    writer = gguf.GGUFWriter(tmp_path / "theirs.gguf", "test")
    writer.kv_data[0].clear()
    writer.add_custom_alignment(alignment)
    for name, array in sorted(arrays.items()):
        writer.add_tensor(name, np.ascontiguousarray(array))
    finish(writer)
    plait.save(arrays, tmp_path / "ours.gguf", {"general.alignment": alignment})
    assert (tmp_path / "ours.gguf").read_bytes() == (tmp_path / "theirs.gguf").read_bytes()
    for name, tensor in plait.load(tmp_path / "theirs.gguf").items():
        np.testing.assert_array_equal(np.from_dlpack(tensor), arrays[name], strict=True)


def test_metadata_is_read_and_saved_with_its_types(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "test")
    for name, value in SCALARS.items():
        writer.add_key_value(name, value, ValueType[name.upper()])
        writer.add_key_value(name + "s", [value] * 3, ValueType.ARRAY, ValueType[name.upper()])
    finish(writer)
    theirs = their_metadata(tmp_path / "m.gguf")
    values = {name: value for name, (_, value) in theirs.items()}
    file = plait.io.GgufFile(tmp_path / "m.gguf")
    assert file.metadata() == values
    assert json.loads(command("inspect", tmp_path / "m.gguf", "--json"))["metadata"] == values
    typed = file.metadata(typed=True)
    for name, value in SCALARS.items():
        assert (typed[name].type, typed[name].value) == (name, value)
        assert typed[name + "s"].element_type == name
        assert typed[name + "s"] == plait.io.GgufValue([value] * 3, name) != typed[name]
    plait.save({}, tmp_path / "saved.gguf", typed)
    assert their_metadata(tmp_path / "saved.gguf") == theirs


@pytest.mark.parametrize(
    ("value", "types"),
    [
        (1, "uint32"),
        (-1, "int32"),
        (2**32, "int64"),
        (2**63, "uint64"),
        (2.0, "float32"),
        (1e300, "float64"),
        (False, "bool"),
        ("12", "string"),
        (np.uint16(7), "uint16"),
        (np.float64(0.1), "float64"),
        ([1, 2], "array int32"),
        ([1, 2**40], "array int64"),
        ([1, 0.5], "array float32"),
        ([np.float32(1), np.float32(0.5)], "array float32"),
        (np.array([1, 2], np.uint8), "array uint8"),
        (np.array(["a", "b"]), "array string"),
    ],
)
def test_plain_values_get_the_types_that_llama_cpp_expects(value, types, tmp_path):
    plait.save({}, tmp_path / "m.gguf", {"k": value})
    assert their_metadata(tmp_path / "m.gguf") == {"k": (types.split(), np.array(value).tolist())}


def test_nested_lists_and_bytes_that_are_not_text_survive(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "m.gguf", "test")
    writer.add_array("nested", [[1, 2], [3]])
    writer.add_array("tokens", [b"a\xff"])
    finish(writer)
    metadata = plait.io.GgufFile(tmp_path / "m.gguf").metadata()
    assert (metadata["nested"], metadata["tokens"]) == ([[1, 2], [3]], ["a\udcff"])
    plait.io.save_gguf({}, tmp_path / "saved", metadata)
    assert (tmp_path / "saved").read_bytes() == (tmp_path / "m.gguf").read_bytes()


def test_values_that_gguf_cannot_hold_are_refused():
    endless: list[Any] = []
    endless.append(endless)
    for value, kind in [(256, "uint8"), (1.5, "int32"), ("1", "int32"), (1, "u8"), (endless, None)]:
        with pytest.raises(plait.Error):
            plait.io.GgufValue(value, kind)
    for other in [{}, 1j, [1, "2"]]:
        with pytest.raises(TypeError):
            plait.io.GgufValue(other)


@pytest.mark.parametrize("small_first_shard", [False, True])
def test_any_part_of_a_split_file_loads_the_whole(small_first_shard, tmp_path):
    arrays = {f"t{i}": np.full((2, i + 1), i, np.float32) for i in range(5)}
    writer = gguf.GGUFWriter(
        tmp_path / "m.gguf", "test", split_max_tensors=2, small_first_shard=small_first_shard
    )
    for name, array in arrays.items():
        writer.add_tensor(name, array)
    finish(writer)
    parts = sorted(tmp_path.iterdir())
    assert len(parts) == 3 + small_first_shard
    for part in parts:
        file = plait.io.GgufFile(part)
        assert (file.parts(), file.metadata()) == (parts, {"general.architecture": "test"})
        loaded = plait.io.load_gguf(part)
        np.testing.assert_equal({name: np.from_dlpack(loaded[name]) for name in loaded}, arrays)


def test_a_big_endian_file_is_refused_by_name(tmp_path):
    finish(gguf.GGUFWriter(tmp_path / "m.gguf", "test", endianess=gguf.GGUFEndian.BIG))
    with pytest.raises(plait.Error, match="big-endian"):
        plait.load(tmp_path / "m.gguf")


@pytest.mark.parametrize(
    ("name", "most_error"), [("q8_0", 0.006), ("q6_k", 0.02), ("q4_k", 0.075), ("q4_0", 0.09)]
)
def test_convert_quantizes_in_chunks_and_reports_the_error(name, most_error, tmp_path):
    values = np.random.default_rng(0).standard_normal((1000, 768), np.float32)
    save_file({"w": values}, tmp_path / "m.safetensors")
    report = command("convert", tmp_path / "m.safetensors", tmp_path / "m.gguf", "--weights", name)
    (tensor,) = gguf.GGUFReader(tmp_path / "m.gguf").tensors
    assert tensor.tensor_type == Type[name.upper()]
    restored = gguf.dequantize(tensor.data, tensor.tensor_type)
    error = np.linalg.norm(restored - values) / np.linalg.norm(values)
    assert error < most_error
    assert f"relative RMS error {error:.2%}" in report
