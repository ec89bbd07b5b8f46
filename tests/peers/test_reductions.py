"""Reductions, orderings and products beside PyTorch in float64."""

import math

import plait
import pytest
import torch
from operands import (
    COMPLEXES,
    FLOATS,
    NUMBERS,
    REALS,
    broadcastable,
    check,
    laid_out,
    large_sizes,
    operand,
    widened,
)
from random_views import attempt, attempt_peer, cases, random_sizes

pytestmark = pytest.mark.filterwarnings("ignore:.*degrees of freedom")

REDUCTIONS = {
    **dict.fromkeys(["sum", "any", "all"], NUMBERS),
    **dict.fromkeys(["amax", "amin"], REALS),
    **dict.fromkeys(["mean", "var", "std"], FLOATS + COMPLEXES),
    "logsumexp": FLOATS,
}


def sizes_for(rng):
    return large_sizes(rng) if rng.random() < 0.25 else random_sizes(rng)


def some_axes(rng, rank):
    return [
        d - rank * rng.randint(0, 1)
        for d in rng.sample(range(rank), rng.randint(min(rank, 1), rank))
    ]


def joined_last(x, dims):
    """With those axes as one, at the end, and the sizes that keepdim gives."""
    dims = sorted(d % x.dim() for d in dims)
    others = [d for d in range(x.dim()) if d not in dims]
    count = math.prod(x.shape[d] for d in dims)
    rows = x.permute(others + dims).reshape([x.shape[d] for d in others] + [count])
    return rows, [1 if d in dims else size for d, size in enumerate(x.shape)]


def magnitude(x):
    """Of the finite terms."""
    return widened(x).abs().nan_to_num(0, 0, 0) if x.is_floating_point() or x.is_complex() else None


@pytest.mark.parametrize("name", REDUCTIONS)
def test_reductions(name):
    for rng in cases(200):
        ours, x = operand(rng, sizes_for(rng), REDUCTIONS[name], specials=rng.choice([0, 0, 0.05]))
        dims, keepdim = some_axes(rng, x.dim()), rng.random() < 0.5
        rows, kept = joined_last(x, dims)
        expected = attempt_peer(getattr(torch, name), widened(rows), -1)
        result = attempt(lambda: getattr(ours, name)(dims, keepdim=keepdim))  # noqa: B023
        assert (result is None) == (expected is None)
        if result is None:
            continue
        dtype = getattr(torch, name)(torch.ones(2, dtype=x.dtype), 0).dtype
        size = magnitude(rows)
        scale = 0 if size is None or size.numel() == 0 else size.max().item()
        scale *= {"sum": math.sqrt(rows.shape[-1]), "mean": 1, "logsumexp": 1}.get(
            name, float(x.element_size() > 4)
        )
        check(
            result,
            expected.view(kept) if keepdim else expected,
            torch.bool if name in ("any", "all") else dtype,
            64 if x.element_size() > 2 else 1,
            scale,
            (ours.spec(), ours.strides, dims),
        )


@pytest.mark.parametrize("name", ["argmax", "argmin", "prod"])
def test_those_that_pytorch_has_for_one_axis(name):
    for rng in cases(200):
        sizes = (
            random_sizes(rng, empty=0) if name == "prod" or rng.random() < 0.6 else large_sizes(rng)
        )
        dtypes = [*REALS[:6], "float64", "complex128"] if name == "prod" else REALS[1:]
        ours, x = operand(
            rng, sizes, dtypes, specials=0 if name == "prod" else rng.choice([0, 0.001, 0.3])
        )
        dims = some_axes(rng, x.dim())
        rows, kept = joined_last(x, dims)
        if name == "prod" and rows.shape[-1] > 100:
            continue
        check(
            getattr(ours, name)(dims, True),
            getattr(rows, name)(-1).view(kept),
            roundings=100,
            note=(ours.spec(), ours.strides, dims),
        )


def test_norms():
    for rng in cases(200):
        ours, x = operand(rng, random_sizes(rng, empty=0), FLOATS + COMPLEXES)
        dims, p = some_axes(rng, x.dim()), rng.choice([2, 2, 1, 0, 3, 0.5, -1, math.inf, -math.inf])
        expected = torch.linalg.vector_norm(widened(x), p, dims or None)
        check(
            ours.norm(p, dims), expected, x.abs().dtype, 64 if x.element_size() > 4 else 2, note=p
        )


@pytest.mark.parametrize("name", ["softmax", "log_softmax", "cumsum"])
def test_along_one_axis(name):
    for rng in cases(150):
        dtypes = NUMBERS if name == "cumsum" else FLOATS
        ours, x = operand(rng, sizes_for(rng), dtypes, specials=rng.choice([0, 0, 0.02]))
        dim = rng.randrange(-x.dim(), x.dim()) if x.dim() else 0
        expected = getattr(widened(x), name)(dim)
        size = magnitude(expected)
        scale = size.max().item() if name != "softmax" and size is not None and size.numel() else 0
        dtype = x.dtype if size is not None else expected.dtype
        out = laid_out(rng, x.shape, dtype) if rng.random() < 0.3 else None
        roundings = (
            1
            if x.element_size() == 2
            else 4000
            if x.dtype in (torch.float64, torch.complex128)
            else 32
        )
        check(
            getattr(ours, name)(dim, out=out),
            expected,
            dtype,
            roundings,
            scale + (name == "log_softmax"),
            (ours.spec(), ours.strides, dim),
        )


def test_sort_and_topk_are_stable():
    for rng in cases(300):
        ours, x = operand(rng, sizes_for(rng), REALS, specials=rng.choice([0, 0.3]))
        dim, descending = rng.randrange(-x.dim(), x.dim()) if x.dim() else 0, rng.random() < 0.5
        expected = x.sort(dim=dim, descending=descending, stable=True)
        for result, peer in zip(ours.sort(dim, descending), expected, strict=True):
            check(result, peer, roundings=0, note=(ours.spec(), dim))
        check(ours.argsort(dim, descending), expected.indices)
        if x.dim():
            k = min(rng.choice([0, 1, 5, 50, 4000]), x.shape[dim])
            for result, peer in zip(ours.topk(k, dim, descending), expected, strict=True):
                check(result, peer.narrow(dim, 0, k), roundings=0, note=(ours.spec(), dim, k))


def test_max_and_min_along_an_axis():
    x = torch.randn(4, 5)
    for name in ("max", "min"):
        check(getattr(plait.from_dlpack(x), name)(), getattr(x, name)())
        ours, expected = getattr(plait.from_dlpack(x), name)(1), getattr(x, name)(1)
        check(ours.values, expected.values)
        check(ours.indices, expected.indices)
        zero = torch.tensor(0)
        check(
            getattr(plait, name)(*map(plait.from_dlpack, (x, zero))), getattr(torch, name)(x, zero)
        )
        values = plait.zeros(4)
        with pytest.raises(plait.Error, match="the indices need a writable i64"):
            getattr(plait.from_dlpack(x), name)(1, out=(values, values))
        assert not values.any()


def test_matmul():
    for rng in cases(400):
        batch = random_sizes(rng, rng.choice([0, 0, 1, 2, 3]))
        choices = [0, 1, 1, 2, 3, 5, 16, 17, 40] + (math.prod(batch) < 5) * [130, 200, 300]
        m, k, n = (rng.choice(choices) for _ in "mkn")
        left = (k,) if rng.random() < 0.1 else (*broadcastable(rng, batch), m, k)
        right = (k,) if rng.random() < 0.1 else (*broadcastable(rng, batch), k, n)
        dtypes = rng.choice([FLOATS, ["float32"], REALS[1:6], FLOATS[2:] + COMPLEXES])
        (a, x), (b, y) = operand(rng, left, dtypes), operand(rng, right, dtypes)
        dtype = torch.result_type(x, y)
        expected = (
            widened(x.to(dtype)) @ widened(y.to(dtype))
            if dtypes[0] != "uint8"
            else x.long() @ y.long()
        )
        out = laid_out(rng, expected.shape, dtype) if rng.random() < 0.3 else None
        check(
            plait.matmul(a, b, out=out),
            expected,
            dtype,
            1 if dtype.itemsize == 2 else 8,
            k * (10 if dtype.itemsize > 2 else 0.01),
            (a.spec(), b.spec()),
        )
