"""Element-wise functions and promotion beside PyTorch and NumPy."""

import itertools
import math
import operator

import numpy as np
import plait
import pytest
import torch
from operands import (
    COMPLEXES,
    FLOATS,
    INTEGERS,
    NUMBERS,
    REALS,
    SPECIALS,
    broadcastable,
    check,
    laid_out,
    large_sizes,
    name_of,
    operand,
    widened,
)
from random_views import cases, random_sizes, to_torch

EXACT = ["bool", *INTEGERS]
ANALYTIC = (
    "sqrt rsqrt reciprocal exp expm1 log log1p log2 sin cos tan asin acos atan sinh cosh tanh"
)
UNARY = {
    **dict.fromkeys([*ANALYTIC.split(), "sigmoid", "angle", "conj", "real"], NUMBERS),
    **dict.fromkeys(["isnan", "isinf", "isfinite", "logical_not", "nan_to_num"], NUMBERS),
    **dict.fromkeys(["neg", "abs"], NUMBERS[1:]),
    **dict.fromkeys(["floor", "ceil", "round", "trunc"], REALS[1:]),
    **dict.fromkeys(["erf", "sign"], REALS),
    "bitwise_not": EXACT,
    "imag": COMPLEXES,
}
DIVISIONS = ["floor_divide", "remainder", "fmod"]
BINARY = {
    **dict.fromkeys(["add", "mul", "div", "eq", "ne"], NUMBERS),
    **dict.fromkeys(["logical_and", "logical_or", "logical_xor"], NUMBERS),
    **dict.fromkeys(["sub", "pow"], NUMBERS[1:]),
    **dict.fromkeys(DIVISIONS, REALS[1:]),
    **dict.fromkeys(["maximum", "minimum", "atan2", "lt", "le", "gt", "ge"], REALS),
    **dict.fromkeys(["bitwise_and", "bitwise_or", "bitwise_xor"], EXACT),
    **dict.fromkeys(["bitwise_left_shift", "bitwise_right_shift"], INTEGERS),
}


def sizes_for(rng):
    return large_sizes(rng, 40_000) if rng.random() < 0.08 else random_sizes(rng)


def as_computed(x, common):
    """The value that plait computes with, in a dtype in which PyTorch rounds no further."""
    if common.is_floating_point or common.is_complex:
        single = common not in (torch.float64, torch.complex128)
        narrow = torch.complex64 if common.is_complex else torch.float32
        return widened(x.to(narrow if single else common))
    return x.to(torch.bool if common == torch.bool else torch.int64)


@pytest.mark.parametrize("name", UNARY)
def test_unary(name):
    peer = getattr(torch, name)
    for rng in cases(60):
        ours, x = operand(rng, sizes_for(rng), UNARY[name], specials=0.2)
        dtype = peer(x).dtype
        promotes = dtype.is_floating_point and not x.is_floating_point() and not x.is_complex()
        wide = x if name == "nan_to_num" else widened(x.float() if promotes else x)
        check(
            getattr(ours, name) if name in ("real", "imag") else getattr(ours, name)(),
            peer(wide).resolve_conj(),
            dtype,
            16 if x.is_complex() else 4,
            note=ours.spec(),
        )


@pytest.mark.parametrize("name", BINARY)
def test_binary(name):
    peer = getattr(torch, name)
    for rng in cases(150):
        sizes = sizes_for(rng)
        dtypes = BINARY[name] if rng.random() < 0.6 else [rng.choice(BINARY[name])]
        specials = 0 if rng.random() < 0.5 else 0.2
        (a, x), (b, y) = (operand(rng, broadcastable(rng, sizes), dtypes, specials) for _ in "ab")
        common = torch.result_type(x, y)
        if common == torch.complex32 or (
            name == "pow" and common.is_complex and not x.is_complex()
        ):
            continue
        if common.is_complex and specials and name in ("add", "sub", "mul", "div", "pow"):
            continue  # PyTorch multiplies even a term that it adds, which makes NaN of an infinity
        is_exact = name_of(common) in EXACT
        if name in DIVISIONS and is_exact and (y == 0).any() and x.numel() > 0:
            with pytest.raises(plait.Error, match="division by zero"):
                getattr(plait, name)(a, b)
            continue
        dtype = peer(torch.ones(1, dtype=common), torch.ones(1, dtype=common)).dtype
        computed = dtype if dtype.is_floating_point else common
        wide = [x, y] if "logical" in name else [as_computed(t, computed) for t in (x, y)]
        if name == "pow" and common.is_complex:
            if y.numel() and y.to(torch.complex128).abs().max() > 20:
                continue
            roundings = 200
        else:
            roundings = 4
        expected = peer(*wide)
        if name in DIVISIONS and not is_exact:  # PyTorch's vector code overflows
            with np.errstate(all="ignore"):
                expected = torch.as_tensor(getattr(np, name)(*(t.numpy() for t in wide)))
        check(getattr(plait, name)(a, b), expected, dtype, roundings, note=(a.spec(), b.spec()))


@pytest.mark.parametrize("name", ["pow", "atan2", "div", "maximum", "minimum", *DIVISIONS])
@pytest.mark.parametrize("dtype", ["float32", "float64"])
def test_every_pair_of_special_values_as_numpy_gives_it(name, dtype):
    specials = np.array([*SPECIALS, -2, 3, -3, -0.5, 0.1, 1e-40, 3e38, -1e30], dtype)
    x, y = specials[:, None], specials[None, :]
    peer = {"pow": np.power, "atan2": np.arctan2, "div": np.divide}.get(name) or getattr(np, name)
    with np.errstate(all="ignore"):
        expected = peer(x.astype("float64"), y.astype("float64")).astype(dtype)
    ours = getattr(plait, name)(x, y).numpy()
    np.testing.assert_allclose(ours, expected, rtol=4 * np.finfo(dtype).eps, atol=1.5e-45)
    if not name.endswith("imum"):
        numbers = ~np.isnan(expected)
        assert (np.signbit(ours) == np.signbit(expected))[numbers].all()


def test_promotion_is_pytorchs_wherever_that_is_defined():
    names = [*dict.fromkeys(NUMBERS), "complex32", "uint16", "uint32", "uint64", "float8_e4m3fn"]
    pairs = [
        (plait.empty(sizes, dtype=name), torch.empty(sizes, dtype=getattr(torch, name)))
        for name in names
        for sizes in [(), (1,)]
    ] + [(number, number) for number in (True, 2, 2.5, 1j)]
    compared = 0
    for (a, x), (b, y) in itertools.product(pairs, repeat=2):
        try:
            expected = torch.result_type(x, y)
        except RuntimeError:
            continue
        assert str(plait.result_type(a, b)) == name_of(expected), (x, y)
        compared += 1
    assert compared > 1000


OPERATORS = "add sub mul truediv floordiv mod pow and_ or_ xor lshift rshift eq ne lt le gt ge"


@pytest.mark.parametrize("name", OPERATORS.split())
def test_operators_with_numbers_on_either_side_and_in_place(name):
    function = getattr(operator, name)
    floats = name not in ("and_", "or_", "xor", "lshift", "rshift")
    for dtype, number in itertools.product(
        ["uint8", "int16", "int64"] + floats * ["float16", "float32"], [2, 3] + floats * [0.5, -1.0]
    ):
        x = torch.arange(1, 8).to(getattr(torch, dtype))
        ours = plait.from_values(x)
        check(function(ours, number), function(x, number), note=(dtype, number))
        check(function(number, ours), function(number, x), note=(number, dtype))
        in_place = getattr(operator, "i" + name.rstrip("_"), None)
        if in_place and function(x, number).dtype == x.dtype:
            assert in_place(ours, number) is ours
            check(ours, function(x, number))
        elif in_place:
            with pytest.raises(plait.Error, match="but the result is f32"):
                in_place(ours, number)


def test_choosing():
    for rng in cases(200):
        sizes = sizes_for(rng)
        mask, shown = operand(rng, broadcastable(rng, sizes), ["bool"])
        a, x = operand(rng, sizes, REALS[1:], specials=0.2)
        (b, y), (c, z) = (operand(rng, sizes, FLOATS, specials=0.2) for _ in "bc")
        check(plait.where(mask, a, b), torch.where(shown, x, y), roundings=1)
        check(plait.where(mask, 1, 0.5), torch.where(shown, 1, 0.5))
        check(a.masked_fill(mask, 3), x.masked_fill(shown, 3), roundings=0)
        check(a.clamp(b, c), x.clamp(y, z), roundings=1)
        for bounds in [(1, 3), (None, 2.5), (2, None), (3, 1)]:
            check(a.clamp(*bounds), x.clamp(*bounds), roundings=0)
        if len(sizes) >= 2:
            diagonal = rng.choice([0, 1, -1, 3, -100, 2**40])
            check(a.tril(diagonal), x.tril(diagonal), roundings=0)
            check(a.triu(diagonal), x.triu(diagonal), roundings=0)


def test_an_output_has_any_layout_and_may_overlap_the_inputs():
    for rng in cases(300):
        sizes = sizes_for(rng)
        buffer = plait.arange(3 * math.prod(size * 2 + 2 for size in sizes) + 20 if sizes else 20)
        views = [laid_out(rng, sizes, "float32") for _ in range(3)]
        out, a, b = (buffer.as_strided(sizes, v.strides, v.storage_offset()) for v in views)
        a = out if rng.random() < 0.3 else a
        expected = to_torch(buffer).clone()
        places = to_torch(out).long().clone()
        expected[places] = to_torch(a) - to_torch(b)
        assert plait.sub(a, b, out=out) is out
        assert torch.equal(to_torch(buffer), expected)


def test_a_result_lies_as_its_inputs_do():
    x = torch.rand(2, 3, 4, 5)
    for view in [x, x.contiguous(memory_format=torch.channels_last), x.permute(3, 1, 0, 2)[::2]]:
        bias = torch.rand(3, 1, 1)
        ours = plait.from_dlpack(view)
        assert (plait.from_dlpack(bias) + ours).strides == (bias + view).stride()
        assert (ours > 0).strides == (view > 0).stride()


@pytest.mark.parametrize("dtype", ["uint16", "uint32", "uint64"])
def test_wide_unsigned_integers_as_numpy_gives_them(dtype):
    top = np.iinfo(dtype).max
    x = np.array([0, 1, 7, top // 2, top // 2 + 1, top], dtype)[:, None]
    y = x.T[:, 1:]
    for name in [
        "add",
        "sub",
        "mul",
        "floordiv",
        "mod",
        "and_",
        "lshift",
        "rshift",
        "lt",
        "ge",
        "eq",
    ]:
        function = getattr(operator, name)
        assert function(plait.from_values(x), y).tolist() == function(x, y).tolist(), name
    signed = np.array([-(2**63), -1, 0, 7, 2**63 - 1])
    for function in (operator.lt, operator.le, operator.eq, operator.ne, operator.gt, operator.ge):
        assert function(plait.from_values(x), signed).tolist() == function(x, signed).tolist()
        assert function(plait.from_values(signed), x).tolist() == function(signed, x).tolist()


@pytest.mark.parametrize(
    "dtype", ["float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz", "float8_e5m2fnuz"]
)
def test_float8_computes_as_float32_and_rounds_once(dtype):
    codes = torch.arange(256, dtype=torch.uint8).view(getattr(torch, dtype))
    ours, wide = plait.from_values(codes), codes.float()
    for name in ("add", "mul", "div", "maximum"):
        expected = getattr(torch, name)(wide[:, None], wide).to(codes.dtype).float()
        result = getattr(plait, name)(ours[:, None], ours)
        assert result.dtype == ours.dtype
        check(result.to("float32"), expected, roundings=0)
    assert (ours * plait.ones(1, dtype="bfloat16")).dtype == plait.bfloat16


def test_a_star_import_leaves_pythons_own_functions():
    names = {}
    exec("from plait import *", names)
    assert {"zeros", "bool", "matmul"} <= set(names)
    assert not {"sum", "abs", "max", "min", "any", "all", "pow", "round"} & set(names)


def test_a_tensor_among_pythons_and_numpys_numbers():
    x = plait.arange(4, dtype="bfloat16").view(2, 2)
    assert (np.sqrt(4) * x).tolist() == [[0, 2], [4, 6]]
    assert isinstance(np.ones(2) + plait.ones(2), np.ndarray)
    assert 3 in x and 4 not in x
    assert (f"{x.mean():.2f}", f"{x[0]}") == ("1.50", str(x[0]))
    assert [each.tolist() for each in plait.where(x > 1)] == [[1, 1], [0, 1]]
