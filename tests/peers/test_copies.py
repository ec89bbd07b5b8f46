"""Random copies, casts, fills and overlap queries beside NumPy and PyTorch."""

import itertools
import math

import numpy as np
import plait
import pytest
import torch
from random_views import (
    attempt,
    attempt_peer,
    cases,
    numpy_view,
    random_sizes,
    scattered,
    to_torch,
)

CASES = 3000
NUMPY_DTYPES = [np.dtype(str(d)) for d in plait.ScalarType if hasattr(np, str(d))]
TORCH_DTYPES = [getattr(torch, str(d)) for d in plait.ScalarType if plait.is_numeric_type(d)]

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex values", "ignore:ComplexHalf")


def copy_sizes(rng):
    """Mostly small; some with axes long enough for the tiled, vectorised and threaded paths."""
    if rng.random() < 0.85:
        return random_sizes(rng)
    sizes = [
        rng.choice([17, 64, 131, 300]),
        rng.choice([3, 33, 128, 257]),
        rng.choice([1, 2, 3, 4]),
    ]
    rng.shuffle(sizes)
    return tuple(sizes)


def broadcastable(rng, sizes):
    if rng.random() < 0.7:
        return sizes
    return tuple(rng.choice([size, size, 1]) for size in sizes[rng.randint(0, len(sizes)) :])


def numbers(rng, length, dtype, target):
    """Values whose cast to `target` NumPy defines: floats stay within an integer's range."""
    generator = np.random.default_rng(rng.getrandbits(32))
    if dtype.kind == "b":
        return generator.integers(0, 2, length).astype(bool)
    if dtype.kind in "iu":
        bits = generator.integers(0, 256, length * dtype.itemsize, np.uint8).view(dtype)
        return bits >> generator.integers(0, 8 * dtype.itemsize, length).astype(dtype)
    parts = generator.uniform(0 if target.kind == "u" else -127, 127, (length, 2))
    if target.kind not in "iu":
        parts *= 10.0 ** generator.integers(-9, 4, (length, 2))
        parts[::7] = generator.choice([0.0, -0.0, np.inf, -np.inf], parts[::7].shape)
    return (parts.view(np.complex128) if dtype.kind == "c" else parts)[:, 0].astype(dtype)


@pytest.fixture(autouse=True)
def overflow_is_expected():
    with np.errstate(over="ignore"):
        yield


def test_copies_and_casts_match_numpy_and_touch_nothing_else():
    for rng in cases(CASES):
        target = rng.choice(NUMPY_DTYPES)
        dtype = target if rng.random() < 0.3 else rng.choice(NUMPY_DTYPES)
        sizes = copy_sizes(rng)
        source_sizes = broadcastable(rng, sizes)
        source_length, *source_geometry = scattered(rng, source_sizes)
        source = numpy_view(
            numbers(rng, source_length, dtype, target), source_sizes, *source_geometry
        )
        length, *geometry = scattered(rng, sizes)
        result, expected = np.ones(length, target), np.ones(length, target)

        plait.from_dlpack(result).as_strided(sizes, *geometry).copy_(plait.from_dlpack(source))
        np.copyto(numpy_view(expected, sizes, *geometry), source, casting="unsafe")
        case = f"{dtype} {source_sizes} {source_geometry} into {target} {sizes} {geometry}"
        assert result.tobytes() == expected.tobytes(), case


def test_copies_within_one_buffer_read_the_source_first():
    overlapping = 0
    for rng in cases(CASES):
        sizes = copy_sizes(rng)
        source_sizes = broadcastable(rng, sizes)
        source_length, *source_geometry = scattered(rng, source_sizes)
        length, *geometry = scattered(rng, sizes)
        result = np.arange(max(length, source_length)).astype(rng.choice(["u1", "i2", "f4", "c16"]))
        expected = result.copy()
        source = numpy_view(expected, source_sizes, *source_geometry)
        numpy_view(expected, sizes, *geometry)[...] = source.copy()
        overlapping += np.shares_memory(source, numpy_view(expected, sizes, *geometry))

        # Two imports make two storages, so only the addresses can tell.
        plait.from_dlpack(result).as_strided(sizes, *geometry).copy_(
            plait.from_dlpack(result).as_strided(source_sizes, *source_geometry)
        )
        assert result.tobytes() == expected.tobytes(), (
            sizes,
            geometry,
            source_sizes,
            source_geometry,
        )
    assert overlapping > CASES // 3


def test_copy_refuses_the_sizes_that_pytorch_refuses():
    for rng in cases(CASES):
        sizes, source = ([rng.randint(0, 2) for _ in range(rng.randint(0, 3))] for _ in range(2))
        result = attempt(plait.zeros(sizes).copy_, plait.ones(source))
        expected = attempt_peer(torch.zeros(sizes).copy_, torch.ones(source))
        assert (result is None) == (expected is None), (sizes, source)


@pytest.mark.parametrize("dtype", TORCH_DTYPES, ids=str)
def test_casts_of_strided_views_match_pytorch(dtype):
    """On values that float32 holds and every target covers; docs/pytorch.md has the others."""
    for rng, target in zip(cases(5 * len(TORCH_DTYPES)), itertools.cycle(TORCH_DTYPES)):
        sizes = copy_sizes(rng) or (1,)
        length, strides, offset = scattered(rng, sizes, reverse=False)
        generator = torch.Generator().manual_seed(rng.getrandbits(32))
        values = torch.rand(length, generator=generator) * 112
        if dtype.is_signed and target.is_signed:
            values[::3] *= -1
        source = values.to(dtype).as_strided(sizes, strides, offset)
        result, expected = plait.from_dlpack(source).to(target), source.to(target)
        case = f"{dtype} {sizes} {strides} to {target}"
        assert result.shape == expected.shape, case
        if expected.numel() > 0:
            assert result.strides == expected.stride(), case
            assert torch.equal(row_major_bytes(to_torch(result)), row_major_bytes(expected)), case


def row_major_bytes(tensor):
    return tensor.flatten().clone(memory_format=torch.contiguous_format).view(torch.uint8)


@pytest.mark.parametrize("target", [d for d in TORCH_DTYPES if d.is_floating_point], ids=str)
def test_float32_bit_patterns_round_as_in_pytorch(target):
    generator = torch.Generator().manual_seed(0)
    patterns = torch.randint(-(2**31), 2**31, (1 << 18,), dtype=torch.int32, generator=generator)
    ties = torch.arange(1 << 20, dtype=torch.int32) << 12
    source = torch.cat([patterns, ties]).view(torch.float32)
    result, expected = to_torch(plait.from_dlpack(source).to(target)), source.to(target)
    is_number = ~expected.double().isnan()
    assert torch.equal(~result.double().isnan(), is_number)
    assert torch.equal(
        result.double()[is_number].view(torch.int64), expected.double()[is_number].view(torch.int64)
    )


def test_fills_match_numpy_and_touch_nothing_else():
    refused = 0
    for rng in cases(CASES):
        dtype = rng.choice(NUMPY_DTYPES)
        edge = rng.choice([1, -1]) * 2 ** rng.choice([0, 7, 8, 15, 16, 31, 32, 52])
        value = rng.choice([True, 0, edge, edge - 1, rng.uniform(0, 100), math.inf, math.nan])
        sizes = copy_sizes(rng)
        length, *geometry = scattered(rng, sizes)
        result, expected = np.ones(length, dtype), np.ones(length, dtype)
        filled = attempt(plait.from_dlpack(result).as_strided(sizes, *geometry).fill_, value)
        case = f"{value} into {dtype} {sizes} {geometry}"
        try:
            numpy_view(expected, sizes, *geometry)[...] = np.array(
                value if dtype.kind not in "iu" else int(value), dtype
            )
        except (OverflowError, ValueError):
            refused += 1
            assert filled is None, case
        else:
            assert filled is not None, case
        assert result.tobytes() == expected.tobytes(), case
    assert refused > CASES // 10


@pytest.mark.parametrize("dtype", TORCH_DTYPES, ids=str)
def test_fills_match_pytorch(dtype):
    for rng in cases(100):
        sizes = random_sizes(rng)
        length, *geometry = scattered(rng, sizes, reverse=False)
        value = rng.choice([False, rng.randint(0, 127), float(np.float32(rng.uniform(0, 127)))])
        result, expected = torch.ones(length).to(dtype), torch.ones(length).to(dtype)
        plait.from_dlpack(result).as_strided(sizes, *geometry).fill_(value)
        expected.as_strided(sizes, *geometry).fill_(value)
        assert torch.equal(result.view(torch.uint8), expected.view(torch.uint8)), (
            value,
            sizes,
            geometry,
        )


def test_arange_matches_pytorch():
    for rng in cases(500):
        start, end = rng.randint(-20, 20), rng.randint(-20, 20)
        dtype, step = rng.choice(
            [(torch.int64, rng.randint(-4, 4)), (torch.float32, rng.randint(-9, 9) / 4)]
        )
        result = attempt(lambda *a, dtype=dtype: plait.arange(*a, dtype=dtype), start, end, step)
        expected = attempt_peer(
            lambda *a, dtype=dtype: torch.arange(*a, dtype=dtype), start, end, step
        )
        assert (result is None) == (expected is None), (start, end, step)
        assert result is None or result.tolist() == expected.tolist(), (start, end, step)


def arbitrary_view(rng, memory):
    """Any strides at all, of any element width, around the middle of `memory`."""
    buffer = memory.view(rng.choice(["u1", "u2", "u4", "u8"]))
    sizes = random_sizes(rng, rng.randint(0, 4))
    strides = [rng.randint(-40, 40) for _ in sizes]
    return numpy_view(buffer, sizes, strides, len(buffer) // 2 + rng.randint(-8, 8))


def test_overlap_matches_numpy_shares_memory():
    memory = np.zeros(1 << 14, np.uint8)
    shared = interleaved = 0
    for rng in cases(3 * CASES):
        a, b = arbitrary_view(rng, memory), arbitrary_view(rng, memory)
        expected = np.shares_memory(a, b)
        answer = plait.overlap(plait.from_dlpack(a), plait.from_dlpack(b))
        assert answer is (plait.Overlap.Yes if expected else plait.Overlap.No), (
            a.__array_interface__,
            b.__array_interface__,
        )
        shared += expected
        interleaved += np.may_share_memory(a, b) and not expected
    assert min(shared, interleaved) > CASES // 2


def test_internal_overlap_matches_counting_addresses():
    positions = np.arange(1 << 11)
    repeating = 0
    for rng in cases(CASES):
        sizes = random_sizes(rng, rng.randint(0, 4))
        strides = [rng.randint(-20, 20) for _ in sizes]
        view = numpy_view(positions, sizes, strides, len(positions) // 2)
        repeats = len(np.unique(view)) < view.size
        expected = plait.Overlap.Yes if repeats else plait.Overlap.No
        assert plait.internal_overlap(sizes, strides) is expected, (sizes, strides)
        destination = plait.from_dlpack(view)
        assert (attempt(destination.copy_, destination.clone()) is None) == repeats, (
            sizes,
            strides,
        )
        repeating += repeats
    assert repeating > CASES // 10
