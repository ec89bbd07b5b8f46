"""Tensors to and from PyTorch and NumPy: the same memory, kept alive for as long as it is used."""

import gc
import os
import subprocess
import sys
import weakref
from pathlib import Path

import ml_dtypes
import numpy as np
import plait
import pytest
import torch
from random_views import cases, numpy_view, random_sizes, scattered

DTYPES = [dtype for dtype in plait.ScalarType if plait.is_numeric_type(dtype)]
NUMPY_DTYPES = [d for d in DTYPES if hasattr(np, str(d))]

pytestmark = pytest.mark.filterwarnings("ignore:ComplexHalf")


def test_the_stated_layout_is_that_of_the_real_header():
    root = Path(__file__).parents[2]
    # conda keeps PyTorch's headers in the environment's own folder, and pip in the package.
    folders = [
        root / "core/include",
        Path(torch.__file__).parent / "include",
        Path(sys.prefix) / "include",
    ]
    command = [os.environ.get("CXX", "c++"), "-std=c++20", "-fsyntax-only"]
    source = Path(__file__).with_name("dlpack_layout.cpp")
    subprocess.run([*command, *(f"-I{folder}" for folder in folders), source], check=True)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
def test_pytorch_shares_every_dtype_both_ways(dtype):
    theirs = torch.arange(12).to(getattr(torch, str(dtype))).view(3, 4).t()[1:, ::2]
    ours = plait.from_dlpack(theirs)
    assert (ours.dtype, ours.data_ptr(), ours.strides) == (dtype, theirs.data_ptr(), (1, 8))
    assert ours.tolist() == theirs.tolist()
    back = torch.from_dlpack(ours)
    assert (back.dtype, back.data_ptr(), back.stride()) == (theirs.dtype, theirs.data_ptr(), (1, 8))


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, plait.Tensor.numpy])
def test_numpy_shares_every_dtype_and_layout_both_ways(export):
    for rng in cases(500):
        dtype = rng.choice(NUMPY_DTYPES)
        sizes = random_sizes(rng)
        length, strides, offset = scattered(rng, sizes)
        theirs = numpy_view((np.arange(length) % 99).astype(str(dtype)), sizes, strides, offset)
        theirs.flags.writeable = rng.random() < 0.5
        ours = plait.from_dlpack(theirs)
        back = export(ours)
        assert (ours.dtype, ours.tolist()) == (dtype, theirs.tolist())
        assert ours.is_read_only() != theirs.flags.writeable
        np.testing.assert_array_equal(back, theirs, strict=True)
        if theirs.size > 0:
            assert back.flags.writeable == theirs.flags.writeable
            assert ours.data_ptr() == back.ctypes.data == theirs.ctypes.data


def test_writes_show_on_every_side():
    ours = plait.zeros(3)
    array, tensor = np.asarray(ours), torch.from_dlpack(ours)
    ours[0], array[1], tensor[2] = 1, 2, 3
    assert ours.tolist() == array.tolist() == tensor.tolist() == [1, 2, 3]


def test_a_reversed_read_only_array_is_imported_and_refuses_writes():
    array = np.arange(4.0)[::-1]
    array.flags.writeable = False
    ours = plait.from_dlpack(array)
    assert (ours.strides, ours.tolist()) == ((-1,), [3, 2, 1, 0])
    with pytest.raises(plait.Error, match="read-only"):
        ours[1:].fill_(9)
    with pytest.raises(ValueError, match="read-only"):
        np.asarray(ours)[0] = 9
    assert array.tolist() == [3, 2, 1, 0]


@pytest.mark.parametrize("wrap", [lambda array: array, torch.from_numpy], ids=["numpy", "torch"])
def test_an_import_keeps_its_source_until_the_last_view_goes(wrap):
    array = np.arange(1000.0)
    alive = weakref.ref(array)
    view = plait.from_dlpack(wrap(array))[998:]
    del array
    gc.collect()
    assert alive() is not None and view.tolist() == [998, 999]
    del view
    assert alive() is None


@pytest.mark.parametrize("export", [np.asarray, np.from_dlpack, torch.from_dlpack])
def test_an_export_keeps_its_storage_until_the_consumer_goes(export):
    arena = plait.Arena(1 << 16)
    theirs = export(plait.arange(1000, allocator=arena))[998:]
    gc.collect()
    assert arena.used() >= 4000 and theirs.tolist() == [998, 999]
    del theirs
    assert arena.used() == 0


def test_a_refused_import_lets_go_of_its_source():
    array = np.zeros(9, np.uint8)
    alive = weakref.ref(array)
    with pytest.raises(plait.Error, match="aligned to 4 bytes"):
        plait.from_dlpack(array[1:].view(np.float32))
    del array
    assert alive() is None


def test_a_copy_takes_arrays_that_cannot_be_shared():
    records = np.array([(1, 2.5), (3, 4.5)], dtype=[("id", "u1"), ("value", "f4")])
    misaligned = np.zeros(9, np.uint8)[1:].view(np.float32)
    for array in (records["value"], misaligned):
        with pytest.raises(BufferError):
            plait.from_dlpack(array, copy=False)
        assert plait.from_dlpack(array, copy=True).tolist() == array.tolist()


def test_legacy_capsules_go_both_ways():
    theirs = torch.arange(3)
    ours = plait.from_dlpack(torch.utils.dlpack.to_dlpack(theirs))
    assert torch.from_dlpack(ours.__dlpack__()).data_ptr() == theirs.data_ptr()


def test_views_with_negative_strides_reach_pytorch_as_documented():
    view = plait.arange(6).view(2, 3)[:, ::-1]
    assert torch.from_dlpack(view.contiguous()).tolist() == view.tolist()
    assert torch.from_dlpack(view, copy=True).tolist() == view.tolist()
    backwards = [d for d, stride in enumerate(view.strides) if stride < 0]
    shared = torch.from_dlpack(view.flip(backwards))
    assert shared.data_ptr() == view[0, -1].data_ptr()
    assert shared.flip(backwards).tolist() == view.tolist()
    # contiguous() returns these as they are.
    for trivial in (plait.ones(1, 2)[::-1], view[:0]):
        assert torch.from_dlpack(trivial.contiguous()).shape == trivial.shape


def test_pytorchs_lazy_views_are_refused_not_misread():
    conjugate = torch.tensor([1 + 2j]).conj()
    with pytest.raises(BufferError, match="conjugate"):
        plait.from_dlpack(conjugate)
    with pytest.raises(plait.Error, match="resolve_neg"):
        plait.from_dlpack(conjugate.imag)


def test_dtypes_that_one_side_lacks_are_refused_with_a_remedy():
    with pytest.raises(plait.Error, match="view it as uint8"):
        plait.from_dlpack(torch.ones(2).to(torch.float8_e8m0fnu))
    with pytest.raises(BufferError, match=r"NumPy has no dtype for bf16\[2\]"):
        np.asarray(plait.ones(2, dtype="bfloat16"))
    with pytest.raises(BufferError, match="reinterpret"):
        torch.from_dlpack(plait.zeros(2, dtype="qint8"))


def test_their_names_and_numbers_are_understood():
    x = plait.empty(
        torch.Size([1, 2, 3, 4]),
        dtype=torch.half,
        device=torch.device("cpu"),
        layout=torch.strided,
        memory_format=torch.channels_last,
    )
    assert (x.dtype, x.strides) == (plait.float16, (24, 1, 8, 2))
    assert x.to(torch.device("cpu")).data_ptr() == x.data_ptr()
    assert plait.Device(torch.device("cpu", 0)) == plait.Device("cpu:0") == x.device
    assert x.to(np.uint16).dtype is x.to(np.dtype("u2")).dtype is plait.uint16
    assert x[np.int64(0), : np.uint8(1)].view(np.array([4, 3])).shape == (4, 3)
    for value in (np.uint64(2**64 - 1), np.True_, np.float16(3), torch.tensor(7)):
        assert plait.full((), value, dtype="uint64").item() == int(value)
    assert plait.full((), np.complex64(1j), dtype="complex64").item() == 1j
    with pytest.raises(plait.ParseError):
        x.to(np.dtype("f4").newbyteorder())
    for advanced in (np.array([0, 0]), torch.tensor([0, 0]), True, np.True_, torch.tensor(True)):
        assert x[advanced].shape == np.empty(x.shape)[np.asarray(advanced)].shape
    with pytest.raises(plait.Error, match="not an integer"):
        x[torch.tensor([0.0])]


def test_their_arrays_can_be_copied_assigned_and_saved(tmp_path):
    x = plait.zeros(2, 2)
    x.copy_(torch.tensor([1, 2]))
    x[1] = np.array([[5, 6]])
    x[0, 0] = np.float64(9)
    assert x.tolist() == [[9, 2], [5, 6]]
    assert plait.from_values(np.array([0.1])).tolist() == [0.1]
    plait.save({"a": torch.eye(2), "b": np.arange(3)[::-1]}, tmp_path / "x.safetensors")
    loaded = plait.load(tmp_path / "x.safetensors")
    assert {name: t.tolist() for name, t in loaded.items()} == {
        "a": [[1, 0], [0, 1]],
        "b": [2, 1, 0],
    }


def test_plait_imports_neither_and_all_three_can_hold_tensors_at_exit():
    program = """
import sys, plait
x = plait.arange(4).to("torch.half")
assert not {"torch", "numpy"} & set(sys.modules)
import numpy, torch
held = [torch.from_dlpack(x), numpy.from_dlpack(x), x.__dlpack__()]
held += [plait.from_dlpack(torch.ones(2)), plait.from_dlpack(numpy.ones(2)), held]
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_numpy_scalar_types_name_dtypes_and_keep_imaginary_parts():
    assert plait.zeros(1, dtype=np.longlong).dtype is plait.int64
    assert plait.full((), np.clongdouble(1 + 2j), dtype="c128").item() == 1 + 2j


@pytest.mark.parametrize(
    "values",
    [
        np.float64(1e300),
        np.complex128(1e300j),
        [[np.float64(1e300)], [1]],
        [1.5, np.float64(1e300), np.float32(2)],
        [np.float16(1), 0.1],
        [np.float16(0.1), 3],
        [np.int8(-1), np.uint8(200), np.int8(2), True],
        [np.int16(1), 2**40],
        [np.True_, False],
        [np.float64(1e300), 1j],
        [np.array([1e300]), np.array([2], np.int8)],
        [torch.tensor(1e300, dtype=torch.float64), torch.tensor(2)],
    ],
    ids=repr,
)
@pytest.mark.filterwarnings("ignore:Creating a tensor from a list")
def test_from_values_gives_what_torch_tensor_does(values):
    ours, theirs = plait.from_values(values), torch.tensor(values)
    assert (f"torch.{ours.dtype}", ours.tolist()) == (str(theirs.dtype), theirs.tolist())


@pytest.mark.parametrize(
    ("values", "dtype"),
    [
        ([np.uint32(2**32 - 1), -1], plait.int64),
        ([np.uint64(2**63)], plait.uint64),
        ([np.longdouble(1e300)], plait.float64),
        ([ml_dtypes.bfloat16(1.5)], plait.bfloat16),
        ([ml_dtypes.float8_e5m2(1.5), 0.1], plait.float64),
    ],
    ids=repr,
)
def test_from_values_holds_what_torch_tensor_refuses(values, dtype):
    ours = plait.from_values(values)
    assert (ours.dtype, ours.tolist()) == (dtype, [float(value) for value in values])


@pytest.mark.parametrize(
    "name", ["bfloat16", "float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz"]
)
def test_arrays_of_ml_dtypes_are_shared_copied_and_saved(name, tmp_path):
    dtype = getattr(ml_dtypes, name)
    array = np.linspace(-3, 3, 12).astype(dtype).reshape(3, 4).T[::-1, 1:]
    array.flags.writeable = False
    shared = plait.from_dlpack(array)
    assert (shared.data_ptr(), shared.is_read_only()) == (array.ctypes.data, True)
    plait.save({"x": array}, tmp_path / "x.safetensors")
    for ours in (
        shared,
        plait.from_dlpack(array, copy=True),
        plait.from_values(array),
        plait.zeros(4, 2, dtype=dtype).copy_(array),
        plait.load(tmp_path / "x.safetensors")["x"].to(array.dtype),
    ):
        assert (str(ours.dtype), ours.tolist()) == (name, array.astype(float).tolist())


@pytest.mark.parametrize(
    "dtype", [ml_dtypes.float8_e4m3, ml_dtypes.int4, np.dtype(ml_dtypes.bfloat16).newbyteorder()]
)
def test_other_ml_dtypes_are_refused_not_misread(dtype):
    with pytest.raises(BufferError, match="astype"):
        plait.from_dlpack(np.zeros(2, dtype))


@pytest.mark.parametrize("wrap", [plait.from_values, torch.tensor, np.array])
def test_an_array_of_one_integer_indexes_as_in_pytorch(wrap):
    def indices(make):
        a, b, c, whole = make(1), make([-1]), make([[0]]), slice(None)
        return [a, b, c, (whole, b), (b, c), (whole, b, c), (whole, b, whole, c), (a, whole, b),
                (None, b, ..., a), (whole, b, None, c), (whole, b, a, c), slice(a, b)]  # fmt: skip

    for index, same in zip(indices(wrap), indices(torch.tensor), strict=True):
        theirs = torch.arange(360).view(3, 4, 5, 6)
        ours = plait.from_values(theirs)
        assert ours[index].tolist() == theirs[same].tolist()
        ours[index] = theirs[same] = -1
        assert ours.tolist() == theirs.tolist()
