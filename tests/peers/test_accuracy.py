"""The bounds that docs/arithmetic.md states, on each instruction set, against NumPy's float64.

PLAIT_ACCURACY_STEP=1 takes every float32, and not a sample: several minutes for each function.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import plait
import pytest
import torch

STEP = int(os.environ.get("PLAIT_ACCURACY_STEP", "8191"))
PAGE = (Path(__file__).parents[2] / "docs/arithmetic.md").read_text(encoding="utf-8")
BOUNDS = {
    name: float(bound)
    for bound, names in re.findall(r"^\| ([\d.]+) ulp \| (.*) \|$", PAGE, re.MULTILINE)
    for name in re.findall(r"`(\w+)`", names)
}
ORACLES = {
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "sigmoid": lambda x: 1 / (1 + np.exp(-x)),
    "erf": lambda x: torch.from_numpy(x).erf().numpy(),
}
BINARY = {"pow", "atan2"}


def exact(name, *inputs):
    with np.errstate(all="ignore"):
        return (ORACLES.get(name) or getattr(np, name))(*(x.astype("float64") for x in inputs))


def worst_ulps(ours, expected):
    with np.errstate(all="ignore"):
        rounded = expected.astype("float32")
        assert np.array_equal(np.isnan(ours), np.isnan(expected))
        assert np.array_equal(np.signbit(ours)[expected == 0], np.signbit(expected)[expected == 0])
        near, far = (np.clip(x.astype("float64"), -(2.0**128), 2.0**128) for x in (ours, expected))
        ulp = np.ldexp(1.0, np.maximum(np.frexp(np.minimum(abs(far), 3e38))[1] - 24, -149))
        ulp[far == 0] = 2.0**-149
        return np.where(
            (ours == rounded) & np.isinf(ours), 0, np.nan_to_num(abs(near - far) / ulp)
        ).max()


def samples(name):
    if name in BINARY:
        rng = np.random.default_rng(0)
        for _ in range(max(8191 // STEP, 1)):
            x, y = rng.integers(2**32, size=(2, 200_000), dtype="uint32").view("float32")
            near = rng.uniform(0.5, 2, 200_000).astype("float32")
            with np.errstate(all="ignore"):
                yield x, y
                for base in (x, near):
                    yield (
                        base,
                        (rng.uniform(-150, 128, 200_000) / np.log2(abs(base))).astype("float32"),
                    )
            yield near, rng.uniform(-3, 3, 200_000).astype("float32")
        return
    edges = np.array([0, np.inf, np.nan, 1, 0.5, 88.72283, 89.41598, 103.97207, 2**20], "float32")
    yield (np.concatenate([edges, -edges]),)
    for first in range(0, 2**32, STEP << 18):
        yield (
            np.arange(first, min(first + (STEP << 18), 2**32), STEP)
            .astype("uint32")
            .view("float32"),
        )


def worst_of(name):
    return max(
        worst_ulps(getattr(plait, name)(*map(plait.from_dlpack, x)).numpy(), exact(name, *x))
        for x in samples(name)
    )


def test_the_manual_states_every_bound():
    assert len(BOUNDS) == 21 and max(BOUNDS.values()) <= 4


@pytest.mark.parametrize("name", BOUNDS)
def test_float32(name):
    assert worst_of(name) <= BOUNDS[name]


@pytest.mark.parametrize("target", plait.simd_targets()[1:])
def test_float32_on_the_other_instruction_sets(target):
    command = [sys.executable, __file__]
    printed = subprocess.check_output(
        command, env=os.environ | {"PLAIT_MAX_ISA": target}, text=True
    )
    worst = dict(line.split() for line in printed.splitlines())
    assert [name for name, bound in BOUNDS.items() if float(worst[name]) > bound] == []


@pytest.mark.parametrize("name", sorted(set(BOUNDS) - BINARY))
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_every_16_bit_input(name, dtype):
    x = torch.arange(2**16, dtype=torch.int32).to(torch.uint16).view(dtype)
    ours = plait.from_dlpack(x)
    wide = getattr(ours.to("float32"), name)()
    assert worst_ulps(wide.numpy(), exact(name, x.float().numpy())) <= BOUNDS[name]
    assert getattr(ours, name)().allclose(wide.to(dtype), 0, 0, equal_nan=True)


@pytest.mark.parametrize("name", ["exp", "expm1", "log", "log1p", "log2", "sinh", "cosh", "tanh"])
def test_float64_where_it_is_not_the_c_librarys(name):
    rng = np.random.default_rng(0)
    x = np.concatenate(
        [
            rng.integers(2**64, size=50_000, dtype="uint64").view("float64"),
            rng.uniform(-750, 750, 50_000),
            rng.uniform(-2, 2, 50_000),
        ]
    )
    with np.errstate(all="ignore"):
        expected = getattr(np, name)(x.astype(np.longdouble)).astype("float64")
    np.testing.assert_allclose(
        getattr(plait.from_dlpack(x), name)().numpy(), expected, 4 * 2.0**-52, 1e-323
    )


if __name__ == "__main__":
    for each in sys.argv[1:] or BOUNDS:
        print(each, worst_of(each), flush=True)
