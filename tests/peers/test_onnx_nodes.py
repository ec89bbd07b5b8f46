"""The onnx package's node tests: each passes, or is refused by name."""

import re
import warnings
from collections import Counter
from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from onnx.backend.test.case.node import collect_testcases

NO_ORACLE = (
    # The draws of one particular generator.
    "test_bernoulli",
    "test_training_dropout",
    # It counts what overhangs the image as padding, which ONNX Runtime and PyTorch do not.
    "test_averagepool_3d_dilations_large_count_include_pad_is_1_ceil_mode_is_True",
)


def as_array(value: Any) -> np.ndarray:
    if isinstance(value, onnx.TensorProto):
        return onnx.numpy_helper.to_array(value)
    return np.asarray(value)


def to_plait(array: np.ndarray) -> plait.Tensor:
    """NumPy's DLPack has no bfloat16 or float8, so the bits go as integers."""
    if array.dtype.isbuiltin == 1:
        return plait.from_dlpack(array.copy())
    bits = plait.from_dlpack(array.view(f"u{array.itemsize}").copy())
    return bits.reinterpret(array.dtype.name)


def from_plait(tensor: plait.Tensor, dtype: np.dtype[Any]) -> np.ndarray:
    assert str(tensor.dtype).removeprefix("plait.") == dtype.name
    if dtype.isbuiltin == 1:
        return np.from_dlpack(tensor)
    return np.from_dlpack(tensor.reinterpret(f"uint{8 * dtype.itemsize}")).view(dtype)


def check(case: Any, run: Callable[[dict[str, np.ndarray], list[np.ndarray]], Any]) -> None:
    for inputs, outputs in case.data_sets:
        feed = {v.name: as_array(x) for v, x in zip(case.model.graph.input, inputs, strict=True)}
        expected = [as_array(x) for x in outputs]
        for got, wanted in zip(run(feed, expected), expected, strict=True):
            assert (got.dtype, got.shape) == (wanted.dtype, wanted.shape)
            if wanted.dtype.kind in "biu":
                np.testing.assert_array_equal(got, wanted)
                continue
            # The expected values of narrow floats were rounded at each step.
            rtol = {"bfloat16": 2**-6, "float16": 2**-9}.get(wanted.dtype.name, 0)
            # And these hold the rounding errors of a float32 transform where the truth is 0.
            atol = 1e-6 if case.name.startswith("test_dft_inverse") else case.atol
            np.testing.assert_allclose(
                got.astype("f8"), wanted.astype("f8"), max(case.rtol, rtol), atol
            )


def onnxruntime_passes(case: Any) -> bool:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4
    try:
        session = onnxruntime.InferenceSession(case.model.SerializeToString(), options)
        check(case, lambda feed, _: session.run(None, feed))
    except Exception:
        return False
    return True


def outcome(case: Any, optimize: bool, folds: bool) -> str:
    """With `folds`, the inputs are initializers, so that loading does the work."""
    graph = onnx.ModelProto.FromString(case.model.SerializeToString())

    def run(feed: dict[str, np.ndarray], expected: list[np.ndarray]) -> list[np.ndarray]:
        del graph.graph.initializer[len(case.model.graph.initializer) :]
        for name in list(feed)[1:] if folds else []:
            graph.graph.initializer.append(onnx.numpy_helper.from_array(feed.pop(name), name))
        model = plait.onnx.Model.load(graph.SerializeToString(), optimize=optimize)
        outputs = model.run({name: to_plait(x) for name, x in feed.items()})
        return [from_plait(y, e.dtype) for y, e in zip(outputs.values(), expected, strict=True)]

    try:
        check(case, run)
    except plait.Error as error:
        return "refused" if error.code == plait.ErrorCode.Unsupported else f"failed: {error}"
    except AssertionError as error:
        return f"wrong: {' '.join(str(error).split())[:300]}"
    return "passed"


@pytest.fixture(scope="module")
def cases() -> list[Any]:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        every = collect_testcases(None)
    return [
        case
        for case in every
        if not case.name.startswith(NO_ORACLE)
        and all(
            value.type.HasField("tensor_type")
            for value in [*case.model.graph.input, *case.model.graph.output]
        )
    ]


@pytest.mark.parametrize(("optimize", "folds"), [(False, False), (True, False), (True, True)])
def test_a_case_passes_or_is_refused_by_name(cases: list[Any], optimize: bool, folds: bool) -> None:
    if not optimize:  # step by step, their own formula cancels the digits that they expect
        cases = [case for case in cases if not re.search("small_log.*expanded", case.name)]
    outcomes = {case.name: outcome(case, optimize, folds) for case in cases}
    assert [f"{k} {v}" for k, v in outcomes.items() if v not in ("passed", "refused")] == []


def test_most_of_what_onnx_runtime_passes_passes(cases: list[Any]) -> None:
    counts = Counter((onnxruntime_passes(c), outcome(c, True, False) == "passed") for c in cases)
    print(f"of {len(cases)} cases, by (ONNX Runtime passes, plait passes): {dict(counts)}")
    assert counts[True, True] > 1400
    assert counts[True, True] > 0.95 * (counts[True, True] + counts[True, False])
