"""Gathers, scatters and rearrangements beside PyTorch."""

import plait
import pytest
import torch
from operands import NUMBERS, broadcastable, check, large_sizes, name_of, operand, values, viewed
from random_views import attempt, attempt_peer, cases, random_sizes, random_slice

SUMMED = ["int8", "int32", "int64", "float64", "complex128"]


@pytest.fixture(autouse=True)
def one_thread():
    """On which PyTorch too scatters in order."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def indices(rng, sizes, low, high):
    generator = torch.Generator().manual_seed(rng.getrandbits(32))
    index = torch.randint(low, max(high, low + 1), sizes, generator=generator)
    return viewed(rng, index.to(rng.choice([torch.int32, torch.int64]))), index


def test_along_one_axis():
    for rng in cases(300):
        sizes = (
            large_sizes(rng, 60_000)
            if rng.random() < 0.2
            else random_sizes(rng, rng.randint(1, 4), 0)
        )
        dtypes = [rng.choice(NUMBERS)]
        ours, x = operand(rng, sizes, dtypes)
        dim = rng.randrange(len(sizes))
        length = rng.randint(0, 2 * sizes[dim])
        a, listed = indices(rng, (length,), 0, sizes[dim])
        check(ours.index_select(dim, a), x.index_select(dim, listed), roundings=0)
        part = [
            length if d == dim else rng.choice([size, size // 2 + 1])
            for d, size in enumerate(sizes)
        ]
        a, index = indices(rng, part, 0, sizes[dim])
        check(ours.gather(dim, a), x.gather(dim, index), roundings=0)
        b, src = operand(rng, [size + rng.randint(0, 1) for size in part], dtypes)
        check(ours.scatter(dim, a, b), x.scatter(dim, index, src), roundings=0)
        check(ours.scatter(dim, a, 1), x.scatter(dim, index, 1), roundings=0)
        if dtypes[0] in [*SUMMED, "bool", "float32"]:
            check(ours.scatter_add(dim, a, b), x.scatter_add(dim, index, src), roundings=0)


def random_indices(rng, sizes):
    """For both libraries: integers, slices, None, lists, arrays and masks."""
    joint = random_sizes(rng, rng.randint(1, 2))
    items, d = [], 0
    while d < len(sizes) and rng.random() < 0.9:
        kind, step = rng.random(), 1
        if kind < 0.35:
            outside = rng.random() < 0.03
            ours, theirs = indices(
                rng, broadcastable(rng, joint), -sizes[d], sizes[d] + 9 * outside
            )
            items.append(
                (theirs.tolist(),) * 2 if theirs.dim() == 1 and kind < 0.1 else (ours, theirs)
            )
        elif kind < 0.5:
            step = rng.randint(1, len(sizes) - d)
            mask = values(rng, sizes[d : d + step], "bool")
            items.append((viewed(rng, mask), mask))
        elif kind < 0.55:
            items.append((None, None))
            step = 0
        else:
            items.append(
                (rng.randrange(sizes[d]) if kind < 0.65 else random_slice(rng, sizes[d], [1, 2]),)
                * 2
            )
        d += step
    return tuple(item[0] for item in items), tuple(item[1] for item in items)


def test_reading_and_writing_through_an_index():
    compared = 0
    for rng in cases(1500):
        sizes = random_sizes(rng, rng.randint(1, 4), 0)
        x = values(rng, sizes, rng.choice(NUMBERS))
        ours = viewed(rng, x)
        own, index = random_indices(rng, sizes)
        result, expected = attempt(ours.__getitem__, own), attempt_peer(x.__getitem__, index)
        if result is None or expected is None:
            # PyTorch does not look at the indices of an empty result.
            assert result is None and (expected is None or expected.numel() == 0), (sizes, index)
            continue
        check(result, expected, roundings=0, note=(sizes, index))
        value = values(rng, broadcastable(rng, expected.shape), name_of(x.dtype))
        ours[own], x[index] = (1, 1) if rng.random() < 0.3 else (viewed(rng, value), value)
        check(ours, x, roundings=0, note=(sizes, index))
        compared += 1
    assert compared > 1000


def test_index_put_accumulates():
    for rng in cases(100):
        ours, x = operand(rng, (5, 4, 3), SUMMED)
        (a, i), (b, j) = indices(rng, (6, 1), -5, 5), indices(rng, (7,), 0, 4)
        c, value = operand(rng, broadcastable(rng, (6, 7, 3)), [name_of(x.dtype)])
        check(ours.index_put([a, b], c, True), x.index_put([i, j], value, True), scale=10)


def test_masks():
    for rng in cases(200):
        sizes = large_sizes(rng, 60_000) if rng.random() < 0.2 else random_sizes(rng)
        ours, x = operand(rng, broadcastable(rng, sizes), NUMBERS, specials=0.5)
        mask, shown = operand(rng, broadcastable(rng, sizes), ["bool"])
        check(ours.masked_select(mask), x.masked_select(shown), roundings=0)
        check(ours.nonzero(), x.nonzero())


def test_rearranging():
    for rng in cases(200):
        ours, x = operand(rng, random_sizes(rng, rng.randint(1, 4)), NUMBERS)
        dim = rng.randrange(-x.dim(), x.dim())
        cut = rng.randint(0, x.shape[dim])
        for name, first in [
            ("split", [rng.randint(1, 4)]),
            ("split", [[cut, x.shape[dim] - cut]]),
            ("chunk", [rng.randint(1, 4)]),
            ("unbind", []),
        ]:
            for part, expected in zip(
                *(getattr(t, name)(*first, dim) for t in (ours, x)), strict=True
            ):
                check(part, expected, roundings=0)
        counts = [rng.randint(0, 3) for _ in range(x.dim() + rng.randint(0, 2))]
        check(ours.repeat(*counts), x.repeat(*counts), roundings=0)
        dims = [rng.randrange(x.dim()) for _ in range(rng.randint(1, 3))]
        shifts = [rng.randint(-9, 9) for _ in dims]
        check(ours.roll(shifts, dims), x.roll(shifts, dims), roundings=0)
        check(ours.roll(shifts[0]), x.roll(shifts[0]), roundings=0)


def test_eye_and_linspace():
    check(plait.eye(3), torch.eye(3))
    check(plait.eye(2, 5, dtype="int16"), torch.eye(2, 5, dtype=torch.int16))
    for steps in (0, 1, 2, 3, 100, 5001):
        check(
            plait.linspace(-3, 0.7, steps),
            torch.linspace(-3, 0.7, steps, dtype=torch.float64),
            torch.float32,
            1,
            1e-6,
        )
