"""What the Python package adds to the C++ library. It needs no other tensor library."""

import copy
import pickle
import sys
import threading

import plait
import pytest


def grid():
    return plait.arange(6, dtype=plait.int32).view(2, 3)


def test_sizes_may_be_listed_or_packed():
    x = grid()
    assert x.view(3, 2).shape == x.view((3, -1)).shape == x.reshape([3, 2]).shape == (3, 2)
    assert plait.zeros().shape == plait.zeros(()).shape == ()
    assert (x.strides, x.dtype, x.device, x.ndim) == ((3, 1), plait.int32, plait.Device("cpu"), 2)


@pytest.mark.parametrize("dtype", plait.ScalarType, ids=str)
def test_every_dtype_is_a_constant_that_round_trips(dtype):
    assert getattr(plait, str(dtype)) is dtype
    assert plait.zeros(1, dtype=f" Torch.{dtype} ").dtype is dtype
    assert plait.parse_scalar_type(plait.short_name(dtype)) is dtype
    assert repr(dtype) == f"plait.{dtype}"


def test_to_tells_a_dtype_from_a_device():
    x = grid()
    assert x.to("f16").dtype is x.to("CPU", "half").dtype is x.to(dtype="float16").dtype
    assert x.to("cpu").data_ptr() == x.to(device=plait.Device.cpu()).data_ptr() == x.data_ptr()


def test_a_device_type_equals_its_name_as_in_pytorch():
    kind = grid().device.type
    assert kind == "cpu" and kind == plait.DeviceType.CPU and kind in {"cpu"}
    assert kind not in ("cuda", plait.DeviceType.CUDA, None) and plait.Device("cuda").type != "cpu"


def test_complex_numbers_keep_both_parts():
    class Rotation:
        def __complex__(self):
            return 1 + 2j

    assert complex(plait.full((), Rotation(), dtype="c64")) == 1 + 2j
    with pytest.raises(plait.Error, match="imaginary"):
        plait.full((), Rotation())


@pytest.mark.parametrize("name", ["model.pt", "model.NPZ", "model.onnx"])
def test_save_refuses_the_name_of_another_format(name, tmp_path):
    for saved in (grid(), {"x": grid()}):
        with pytest.raises(plait.Error, match="not as"):
            plait.save(saved, tmp_path / name)
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(plait.cu.device_count() > 0, reason="there is a GPU")
def test_a_missing_gpu_is_explained():
    with pytest.raises(plait.Error) as caught:
        grid().to("cuda:0")
    assert caught.value.code is plait.ErrorCode.DeviceUnavailable
    assert plait.cu.unavailable_reason() in str(caught.value)


def test_errors_carry_their_details_through_a_pickle():
    with pytest.raises(plait.ParseError) as caught:
        plait.zeros(1, dtype="float33")
    error = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(error, plait.Error)
    assert (error.code, error.kind, error.found) == (
        plait.ErrorCode.Parse,
        plait.ParseErrorKind.UnknownName,
        "float33",
    )


@pytest.mark.parametrize(
    ("call", "kind", "message"),
    [
        (lambda x: x[2], IndexError, r"index 2 is outside dim 0 of i32\[2, 3\]"),
        (lambda x: x[None, 0, 3], plait.Error, "index 3 is outside dim 1"),
        (lambda x: x[2**80], IndexError, "outside dim 0"),
        (lambda x: x[0, 0, 0], IndexError, "too many"),
        (lambda x: x[..., ...], plait.Error, "only one"),
        (lambda x: x[::0], plait.Error, "step"),
        (lambda x: x["0"], plait.Error, "str is not an integer"),
        (lambda x: x[0.0:], plait.Error, "float is not an integer"),
        (lambda x: x[x[0]], IndexError, r"index 2 in i32\[3\] is outside dim 0"),
        (lambda x: x[x[0].to("f32")], IndexError, "Tensor is not an integer"),
        (lambda x: x[x[0] > 0], IndexError, r"mask bool\[3\] does not fit"),
        (lambda x: x.__setitem__([0, 2], 9), IndexError, "index 2 in"),
        (lambda x: x[x[1, 0]], IndexError, "index 3 is outside dim 0"),
        (range, TypeError, r"one integer, not i32\[2, 3\]"),
        (lambda x: range(x[0, 0].to("f32")), TypeError, r"one integer, not f32\[\]"),
        (lambda x: x.view(2**64), plait.Error, "int64"),
        (lambda x: x.view(range(10**12)), plait.Error, "limit of 16"),
        (lambda x: x.view(6.0), TypeError, "an integer, not float"),
        (lambda x: x.view("6"), TypeError, "not str"),
        (lambda x: x.fill_(-(2**63) - 1), plait.Error, "64 bits"),
        (lambda x: x.fill_(1j), plait.Error, "imaginary"),
        (lambda x: x.fill_("1"), TypeError, "a number, not str"),
        (lambda x: x.to(6), TypeError, "a dtype"),
        (lambda x: x.to(float), TypeError, "a dtype"),
        (lambda x: x.to("\udc80"), plait.ParseError, "not a dtype"),
        (lambda x: x.copy_([1, 2, 3]), TypeError, "__dlpack__"),
        (lambda x: x.as_read_only().zero_(), plait.Error, "read-only"),
        (lambda x: x + "1", TypeError, "unsupported operand"),
        (lambda x: x.__itruediv__(2), plait.Error, "the result is f32"),
        (bool, plait.Error, "6 elements"),
        (lambda x: list(x[0, 0]), TypeError, "rank 0"),
        (lambda x: list(x.to_sparse()), plait.Error, "to_dense"),
        (lambda x: plait.Tensor(), TypeError, "constructor"),
    ],
)
def test_bad_calls_name_their_cause_and_write_nothing(call, kind, message):
    x = grid()
    with pytest.raises(kind, match=message):
        call(x)
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]


def test_assignment_takes_numbers_lists_and_tensors():
    x = grid()
    x[:, 0] = 9
    x[0, 1:] = [7, 8]
    x[1] = x[1, ::-1]
    assert x.tolist() == [[9, 7, 8], [5, 4, 9]]
    with pytest.raises(plait.Error, match="from_values"):
        x[0] = [1, 2, 2**40]
    assert x[0].tolist() == [9, 7, 8]


def test_a_tensor_is_a_sequence_and_one_element_is_a_number():
    x = grid()
    assert [row.tolist() for row in reversed(x)] == [[3, 4, 5], [0, 1, 2]]
    assert (len(x), int(x[1, 2]), float(x[0, 1]), bool(x[0, 0])) == (2, 5, 1.0, False)
    assert range(x[1, 0]) == range(x[1:, :1]) == range(3) and "abc"[x[0, 2]] == "c"
    assert plait.zeros(x[1, 0]).shape == (3,) and plait.zeros(x[1, 0], 2).shape == (3, 2)
    assert {x: "found"}[x] == "found" and x not in (None, "text")


@pytest.mark.parametrize(
    ("values", "spec"),
    [
        (True, "bool[]"),
        ([], "f32[0]"),
        ([[], []], "f32[2, 0]"),
        ([True, 2**62 + 1], "i64[2]"),
        ([[1], [0.5]], "f32[2, 1]"),
        ([1, 2j], "c64[2]"),
    ],
)
def test_from_values_infers_sizes_and_dtype(values, spec):
    x = plait.from_values(values)
    assert (x.spec(), x.tolist()) == (plait.TensorSpec(spec), values)


def test_from_values_refuses_what_it_cannot_hold():
    endless = []
    endless.append(endless)
    for values, message in [
        ([[1, 2], [3]], "ragged"),
        ([1, [2]], "ragged"),
        (endless, "limit"),
        ([2**63], "int64"),
    ]:
        with pytest.raises(plait.Error, match=message):
            plait.from_values(values)


def test_copies_and_pickles_hold_the_values():
    x = grid()[:, ::-2].as_read_only()
    assert copy.copy(x).data_ptr() == x.data_ptr()
    for twin in (copy.deepcopy(x), pickle.loads(pickle.dumps(x))):
        assert (twin.tolist(), twin.dtype) == ([[2, 0], [5, 3]], plait.int32)
        assert not plait.overlap(twin, x) and not twin.is_read_only()
    for value in (plait.bool, plait.channels_last, plait.Device.cuda(3), x.spec()):
        assert pickle.loads(pickle.dumps(value)) in {value}


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_sparse_tensor_keeps_its_entries(duplicate):
    x = plait.sparse_coo_tensor(plait.from_values([[2, 0, 2]]), grid().view(3, 2), (4, 2))
    twin = duplicate(x)
    assert (twin.layout, twin.dtype, twin.nnz()) == (plait.sparse_coo, plait.int32, 3)
    assert twin.to_dense().tolist() == [[2, 3], [0, 0], [4, 6], [0, 0]]
    assert duplicate(plait.zeros(0, 3).to_sparse()).shape == (0, 3)


def test_a_tensor_keeps_its_allocator():
    x = grid().clone(allocator=plait.Arena(64))
    assert x.tolist() == [[0, 1, 2], [3, 4, 5]]
    with pytest.raises(plait.Error) as caught:
        plait.zeros(100, allocator=plait.Arena(64))
    assert caught.value.code is plait.ErrorCode.OutOfMemory


@pytest.mark.parametrize(
    "work",
    [lambda x: x.fill_(1), lambda x: x.to("f16"), lambda x: plait.cat([x, x]), plait.ones_like],
)
def test_other_threads_run_during_work(work):
    x = plait.zeros(1 << 20)
    go, ran = threading.Event(), threading.Event()
    other = threading.Thread(target=lambda: go.wait() and ran.set())
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)  # so that only a released GIL lets the other thread in
    try:
        other.start()
        go.set()
        assert any(work(x) is None or ran.is_set() for _ in range(20000))
    finally:
        sys.setswitchinterval(interval)
        other.join()


def test_save_is_the_inverse_of_load(tmp_path):
    x = grid().transpose(0, 1)
    plait.save(x, tmp_path / "é.npy")
    plait.save({"名前": x}, str(tmp_path / "weights"), metadata={"note": "a\nb"})
    assert plait.load(tmp_path / "é.npy").tolist() == x.tolist()
    assert plait.load(tmp_path / "weights")["名前"].tolist() == x.tolist()
    assert plait.io.SafetensorsFile(tmp_path / "weights").metadata() == {"note": "a\nb"}


@pytest.mark.parametrize(
    ("saved", "name", "metadata", "kind"),
    [
        (grid(), "x.safetensors", None, plait.Error),
        (grid(), "x.npy", {"a": "b"}, plait.Error),
        (grid().to("bf16"), "x.npy", None, plait.Error),
        ({"x": grid()}, "x.NPY", None, plait.Error),
        ({"x": grid()}, "missing/x.safetensors", None, plait.Error),
        ({"x": grid()}, "x.safetensors", {"epoch": 3}, TypeError),
        ({1: grid()}, "x.safetensors", None, TypeError),
        ({"x": [1]}, "x.safetensors", None, TypeError),
    ],
)
def test_a_refused_save_leaves_no_file(tmp_path, saved, name, metadata, kind):
    with pytest.raises(kind):
        plait.save(saved, tmp_path / name, metadata)
    assert not list(tmp_path.iterdir())
