"""Both sides of the rows of docs/pytorch.md's table, so that the page stays true."""

import math

import plait
import pytest
import torch

REFUSED = "refused"


def shifted(library):
    x = library.arange(8)
    x[::2].copy_(x[:4])
    return x.tolist()


def sparse_outside(library):
    indices = tensor(library, [[5]], "int64")
    return tuple(library.sparse_coo_tensor(indices, library.ones(1), (2,)).shape)


def tensor_of(library):
    return plait.from_values if library is plait else torch.tensor


def tensor(library, values, dtype):
    return tensor_of(library)(values, dtype=getattr(library, dtype))


def cast(values, source, target):
    return lambda library: tensor(library, values, source).to(getattr(library, target)).tolist()


def name(dtype):
    return str(dtype).removeprefix("torch.")


def channels_last(library):
    return library.zeros(2, 3, 4, 5).contiguous(memory_format=torch.channels_last)


def resized_beside_nan(library):
    functional = plait.functional if library is plait else torch.nn.functional
    x = tensor(library, [[[[1, math.nan]]]], "float32")
    y = functional.interpolate(x, (1, 3), mode="bilinear", align_corners=True)
    return math.isnan(y[0, 0, 0, 0].item())


# Each row is a program, plait's result, and PyTorch's; None where that is undefined.
ROWS = {
    "negative step": (lambda m: m.arange(3)[::-1].tolist(), [2, 1, 0], REFUSED),
    "flip": (lambda m: m.arange(3).flip(0).stride(), (-1,), (1,)),
    "uint8 indices": (lambda m: m.arange(2)[tensor(m, [1, 0], "uint8")].tolist(), [1, 0], [0]),
    "one integer as an index": (
        lambda m: (x := m.zeros(2))[tensor(m, [0], "int64")].data_ptr() == x.data_ptr(),
        True,
        False,
    ),
    "cpu:1": (lambda m: m.zeros(1, device="cpu:1").numel(), REFUSED, 1),
    "rank 17": (lambda m: m.zeros([1] * 17).dim(), REFUSED, 17),
    "view as its own sizes": (lambda m: m.zeros(4, 8)[:1, :2].view(1, 2).stride(), (8, 1), (2, 1)),
    "bytes past int64": (lambda m: m.zeros(1).expand(2**62).numel(), REFUSED, 2**62),
    "empty past the storage": (lambda m: m.zeros(2).as_strided([0], [1], 3).numel(), REFUSED, 0),
    "empty channels-last": (
        lambda m: m.zeros(2, 0, 3, 4).is_contiguous(memory_format=torch.channels_last),
        True,
        False,
    ),
    "clone of empty": (lambda m: m.zeros(8)[:0:4].clone().stride(), (1,), (4,)),
    "cat with [0]": (lambda m: m.cat([m.zeros(0), channels_last(m)]).is_contiguous(), False, True),
    "cat of [0] alone": (lambda m: m.cat([m.zeros(0)], 3).numel(), REFUSED, 0),
    "overlapping source": (shifted, [0, 1, 1, 3, 2, 5, 3, 7], None),
    "partly overlapping source": (
        lambda m: (x := m.arange(3))[1:].copy_(x[:2]).tolist(),
        [0, 1],
        REFUSED,
    ),
    "overlapping destination": (
        lambda m: m.zeros(5).as_strided((2, 3), (2, 1)).copy_(m.ones(3)).numel(),
        REFUSED,
        6,
    ),
    "rounds once": (cast([1 + 2**-11 + 2**-40], "float64", "float16"), [1 + 2**-10], [1]),
    "rounds integers once": (cast([16842753], "int32", "bfloat16"), [16908288], [16777216]),
    "saturates": (
        cast([math.inf, -math.inf, math.nan, 300], "float32", "int8"),
        [127, -128, 0, 127],
        None,
    ),
    "fill wraps": (lambda m: m.zeros(1, dtype=m.uint8).fill_(-1).item(), REFUSED, 255),
    "fill at 2**63": (lambda m: m.zeros(1, dtype=m.int64).fill_(2.0**63).item(), REFUSED, None),
    "fractional step": (
        lambda m: m.arange(0, 4, 1.5, dtype=m.int64).tolist(),
        [0, 1, 3],
        [0, 1, 2, 3],
    ),
    "no common dtype": (
        lambda m: tensor_of(m)([tensor(m, 1, "uint32"), 2]).tolist(),
        [1, 2],
        REFUSED,
    ),
    "fill overflows": (
        lambda m: m.zeros(2, dtype=m.float16).fill_(-1e9)[0].item(),
        -math.inf,
        REFUSED,
    ),
    "arange's dtype": (lambda m: name(m.arange(3).dtype), "float32", "int64"),
    "full's dtype": (lambda m: name(m.full([1], 7).dtype), "float32", "int64"),
    "integers compare by value": (lambda m: (tensor(m, [5], "uint8") < -1).item(), False, True),
    "integers divide by value": (lambda m: (tensor(m, [200], "uint8") // 300).item(), 0, 4),
    "remainder's zero": (lambda m: math.copysign(1, (m.full([1], -4.0) % 2).item()), 1, -1),
    "rank 0 is not rounded": (
        lambda m: (tensor(m, [0.1], "float16") == tensor(m, 0.1, "float32")).item(),
        False,
        True,
    ),
    "float8 arithmetic": (
        lambda m: (m.ones(1, dtype=m.float8_e5m2) + m.ones(1)).item(),
        2,
        REFUSED,
    ),
    "unsigned promotion": (
        lambda m: name((tensor(m, [1], "uint16") + tensor(m, [1], "int8")).dtype),
        "int32",
        REFUSED,
    ),
    "mean of integers": (lambda m: tensor(m, [1, 2], "int32").mean().item(), 1.5, REFUSED),
    "any of uint8": (lambda m: name(tensor(m, [1], "uint8").any().dtype), "bool", "uint8"),
    "mixed product": (lambda m: (m.ones(1) @ tensor(m, [2], "int8")).item(), 2, REFUSED),
    "out is not resized": (lambda m: m.add(m.ones(2), 1, out=m.empty(0)).numel(), REFUSED, 2),
    "out overlaps": (
        lambda m: m.add((x := m.arange(3))[:2], 1, out=x[1:]).tolist(),
        [1, 2],
        REFUSED,
    ),
    "equal is exact": (
        lambda m: m.equal(tensor(m, [2**24 + 1], "int32"), tensor(m, [2**24], "float32")),
        False,
        True,
    ),
    "allclose mixes dtypes": (
        lambda m: m.allclose(m.ones(1), m.ones(1, dtype=m.float16)),
        True,
        REFUSED,
    ),
    "interpolate with a weight of 0": (resized_beside_nan, False, True),
    "sparse indices": (sparse_outside, REFUSED, (2,)),
}


def outcome(program, library, refusals):
    try:
        return program(library)
    except refusals:
        return REFUSED


@pytest.mark.filterwarnings("ignore:Sparse invariant", "ignore:indexing with dtype")
@pytest.mark.parametrize("row", ROWS)
def test_the_difference_is_as_documented(row):
    program, ours, theirs = ROWS[row]
    assert outcome(program, plait, plait.Error) == ours
    if theirs is not None:
        assert outcome(program, torch, (RuntimeError, ValueError)) == theirs
