"""Seeded operands: the same values as a plait view and a PyTorch tensor."""

import math

import plait
import torch
from random_views import scattered, to_torch

INTEGERS = ["uint8", "int8", "int16", "int32", "int64"]
FLOATS = ["float16", "bfloat16", "float32", "float32", "float64"]
COMPLEXES = ["complex64", "complex128"]
REALS = ["bool", *INTEGERS, *FLOATS]
NUMBERS = REALS + COMPLEXES
SPECIALS = [0.0, -0.0, 1.0, -1.0, 0.5, 2.0, math.inf, -math.inf, math.nan]


def name_of(dtype):
    return str(dtype).removeprefix("torch.")


def values(rng, sizes, dtype, specials=0.0):
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    dtype = getattr(torch, dtype)
    if dtype == torch.bool:
        return torch.rand(sizes, generator=generator) < 0.5
    if dtype.is_complex:
        return torch.randn(sizes, generator=generator, dtype=dtype)
    if not dtype.is_floating_point:
        reach = rng.choice([4, 40, 2**62])
        return torch.randint(-reach, reach, sizes, generator=generator).to(dtype)
    x = torch.randn(sizes, generator=generator, dtype=torch.float64) * rng.choice([0.5, 3])
    chosen = torch.tensor(SPECIALS)[torch.randint(len(SPECIALS), sizes, generator=generator)]
    return torch.where(torch.rand(sizes, generator=generator) < specials, chosen, x).to(dtype)


def laid_out(rng, sizes, dtype):
    """A view of zeros, with its axes shuffled, stepped, padded and reversed."""
    length, strides, offset = scattered(rng, sizes)
    return plait.zeros(length, dtype=dtype).as_strided(sizes, strides, offset)


def viewed(rng, x):
    return laid_out(rng, tuple(x.shape), x.dtype).copy_(x)


def operand(rng, sizes, dtypes, specials=0.0):
    """At times it repeats along some axes, with a stride of 0."""
    repeats = rng.random() < 0.15
    own = tuple(1 if repeats and rng.random() < 0.5 else size for size in sizes)
    x = values(rng, own, rng.choice(dtypes), specials)
    return viewed(rng, x).expand(sizes), x.expand(sizes)


def broadcastable(rng, sizes):
    if rng.random() < 0.5:
        return sizes
    return tuple(1 if rng.random() < 0.3 else size for size in sizes[rng.randint(0, len(sizes)) :])


def large_sizes(rng, most=200_000):
    """Past the blocks, pieces and segments of the kernels."""
    sizes = []
    for _ in range(rng.randint(1, 4)):
        room = most // max(math.prod(sizes), 1)
        sizes.append(min(room, rng.choice([1, 2, 3, 7, 17, 33, 64, 130, 1000, 5000, 150_001])))
    rng.shuffle(sizes)
    return tuple(sizes)


def widened(x):
    if not isinstance(x, torch.Tensor) or not (x.is_floating_point() or x.is_complex()):
        return x
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def check(ours, expected, dtype=None, roundings=4, scale=0.0, note=""):
    """`scale` is the size of the terms that an absolute error is relative to."""
    dtype = expected.dtype if dtype is None else dtype
    assert (str(ours.dtype), ours.shape) == (name_of(dtype), tuple(expected.shape)), note
    inexact = dtype.is_floating_point or dtype.is_complex
    step = torch.finfo(dtype).eps * roundings if inexact else 0
    least = torch.finfo(dtype).tiny * step if inexact else 0
    torch.testing.assert_close(
        widened(to_torch(ours)),
        widened(expected.to(dtype)),
        rtol=step,
        atol=step * scale + least,
        equal_nan=True,
        msg=lambda text: f"{note}: {text}",
    )
