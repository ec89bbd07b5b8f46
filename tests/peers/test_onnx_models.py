"""Real models give ONNX Runtime's results."""

import os
import subprocess
import sys
import wave
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import plait
import pytest
from huggingface_hub import hf_hub_download

sys.path.append(str(Path(__file__).parents[2] / "bench"))
from onnx_zoo import MODELS, PIPER, Feed

pytestmark = pytest.mark.models


def both(source: Path | bytes, feed: Feed) -> list[tuple[np.ndarray, np.ndarray]]:
    theirs = onnxruntime.InferenceSession(source).run(None, feed)
    ours = plait.onnx.Model.load(source).run(feed).values()
    return [(np.from_dlpack(got), wanted) for got, wanted in zip(ours, theirs, strict=True)]


def error(got: np.ndarray, wanted: np.ndarray) -> float:
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    return float(np.linalg.norm(got - wanted) / np.linalg.norm(wanted))


@pytest.mark.parametrize("name", ["minilm", "piper", "resnet", "vit", "detr", "whisper"])
def test_a_float32_model_agrees(name: str) -> None:
    for got, wanted in both(*MODELS[name]()):
        assert error(got, wanted) < (1e-3 if name == "piper" else 1e-4)


def test_a_quantized_model_agrees_until_a_code_rounds_the_other_way() -> None:
    """From there on the two have rounding errors of their own, which must be equally large."""
    path, feed = MODELS["minilm-int8"]()
    model = onnx.load(path)
    quantized = [n.input[0] for n in model.graph.node if n.op_type == "DynamicQuantizeLinear"]
    model.graph.output.add().name = quantized[1]
    (got, wanted), first_attention = both(model.SerializeToString(), feed)
    assert error(*first_attention) < 1e-3
    (exact,) = onnxruntime.InferenceSession(MODELS["minilm"]()[0]).run(None, feed)
    assert error(got, exact) < 1.1 * error(wanted, exact)


def test_kokoro_agrees_on_each_side_of_its_phases() -> None:
    """It takes the phase of frequencies that hold only rounding errors, so no two runtimes agree
    there, nor ONNX Runtime with itself at another level of optimization."""
    path, feed = MODELS["kokoro"]()
    model = onnx.load(path)
    (transform,) = (node for node in model.graph.node if node.op_type == "STFT")
    model.graph.output.add().name = transform.output[0]
    (audio, their_audio), (spectrum, their_spectrum) = both(model.SerializeToString(), feed)
    assert error(spectrum, their_spectrum) < 1e-2
    loudness = [x.reshape(-1, 600).std(1) for x in (audio, their_audio)]
    assert error(*loudness) < 0.3

    name = transform.output[0]
    model.graph.node.remove(transform)
    model.graph.output.pop()
    model.graph.input.append(onnx.helper.make_tensor_value_info(name, 1, their_spectrum.shape))
    ((got, wanted),) = both(model.SerializeToString(), feed | {name: their_spectrum})
    assert error(got, wanted) < 1e-3


def test_the_example_speaks(tmp_path: Path) -> None:
    program = Path(os.environ.get("PLAIT_CLI", "build/release/bin/plait")).with_name("plait-speak")
    if not program.exists():
        pytest.skip(f"{program} has not been built")
    hf_hub_download(PIPER[0], PIPER[1] + ".json")
    phonemes = "həlˈoʊ wˈɜːld."  # noqa: RUF001
    subprocess.run([program, hf_hub_download(*PIPER), phonemes, tmp_path / "a.wav"], check=True)
    with wave.open(str(tmp_path / "a.wav")) as file:
        assert (file.getnchannels(), file.getframerate()) == (1, 22050)
        samples = np.frombuffer(file.readframes(file.getnframes()), np.int16)
    assert 0.4 < samples.size / 22050 < 3
    assert samples.std() > 300
