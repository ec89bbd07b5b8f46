"""Checked by mypy, not run: the stubs accept ordinary programs and reject mistakes.

mypy's strict mode also fails on a `type: ignore` that is not needed.
"""

from pathlib import Path
from typing import assert_type

import plait

x = plait.zeros(2, 3, dtype=plait.bool, device="cpu").view((3, 2))
assert_type(x[0, ::-1, None, ...].to("float16"), plait.Tensor)
assert_type(x.shape, tuple[int, ...])
assert_type(x.size(0), int)
assert_type(x.is_contiguous(plait.channels_last), bool)
assert_type(plait.overlap(x, x), plait.Overlap)
assert_type(plait.cu.device_count(), int)
assert_type(plait.io.load_safetensors("x"), dict[str, plait.Tensor])
x[0] = [1.0, 2]
assert_type((2 * x[x > 0, [1]] + x).sum(0, keepdim=True), plait.Tensor)
assert_type(plait.topk(x, 1).indices, plait.Tensor)
assert_type(plait.functional.interpolate(plait.randn(1, 1, 2), scale_factor=2), plait.Tensor)
weight = plait.nn.Weight.quantize(plait.ones(2, 32), "q8_0").packed()
assert_type(weight.shape, tuple[int, ...])
assert_type(plait.functional.linear(x, weight, activation="silu"), plait.Tensor)
plait.save({"x": x}, Path("x.safetensors"), metadata={"format": "pt"})

try:
    plait.parse_device("gpu")
except plait.ParseError as error:
    assert_type(error.code, plait.ErrorCode)
    assert_type(error.found, str)

x.view(1.5)  # type: ignore[arg-type]
x.fill_("1")  # type: ignore[arg-type]
x.shape = (6,)  # type: ignore[misc]
plait.ones(2, dtpye="f32")  # type: ignore[call-arg]
