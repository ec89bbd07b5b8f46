"""plait.onnx as a Python program sees it. The files are written field by field."""

from concurrent.futures import ThreadPoolExecutor

import plait
import pytest


def field(tag: int, *parts: bytes) -> bytes:
    body = b"".join(parts)
    assert len(body) < 128
    return bytes([tag << 3 | 2, len(body)]) + body


def values(tag: int, *names: bytes) -> bytes:
    return b"".join(field(tag, field(1, name)) for name in names)


def model_of(*graph: bytes) -> bytes:
    return b"\x08\x08" + field(7, *graph) + field(8, b"\x10\x0d")


def node(op: bytes, inputs: list[bytes], output: bytes, *more: bytes) -> bytes:
    return field(1, *(field(1, name) for name in inputs), field(2, output), field(4, op), *more)


FLOATS = field(2, field(1, b"\x08\x01", field(2, field(1, field(2, b"n")), field(1, b"\x08\x02"))))
NEGATE = model_of(
    node(b"Neg", [b"x"], b"y"), field(11, field(1, b"x"), FLOATS), values(12, b"y", b"x")
)


def test_a_path_and_bytes_give_the_same_model(tmp_path):
    path = tmp_path / "é.onnx"
    path.write_bytes(NEGATE)
    for source in (path, str(path), NEGATE, bytearray(NEGATE)):
        model = plait.onnx.Model.load(source)
        (x,) = model.inputs
        assert (x.name, x.dtype, x.shape) == ("x", plait.float32, ["n", 2])
        outputs = model.run({"x": plait.from_values([[1.0, 2.0]])})
        assert list(outputs) == ["y", "x"]
        assert outputs["y"].tolist() == [[-1, -2]]
    assert [(op.name, op.count) for op in plait.onnx.inspect(path).operators] == [("Neg", 1)]
    assert [op.name for op in model.profile({"x": plait.ones(1, 2)})] == ["Neg"]


def test_wrong_inputs_are_explained():
    model = plait.onnx.Model.load(NEGATE)
    with pytest.raises(plait.Error, match=r'"x" is f64\[1, 2\] but must be f32\[n, 2\]'):
        model.run({"x": plait.ones(1, 2, dtype=plait.float64)})
    with pytest.raises(TypeError, match="a dict of tensors"):
        model.run([plait.ones(1, 2)])


def test_threads_share_a_model():
    model = plait.onnx.Model.load(NEGATE)
    with ThreadPoolExecutor(3) as pool:
        results = pool.map(lambda n: model.run({"x": plait.ones(n, 2)})["y"], range(1, 30))
        assert [y.sum().item() for y in results] == [-2 * n for n in range(1, 30)]


def test_a_signal_stops_an_endless_loop(interrupt_soon):
    body = field(6, values(11, b"i", b"go", b"v"), values(12, b"go", b"v"))
    loop = node(b"Loop", [b"", b"", b"x"], b"y", field(5, field(1, b"body"), body))
    model = plait.onnx.Model.load(model_of(loop, values(11, b"x"), values(12, b"y")))
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        model.run({"x": plait.ones(1)})
