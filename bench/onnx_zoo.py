"""Real ONNX models with inputs for them: four from the hub, and four that torch.onnx exports.

Exported files are kept in the folder that PLAIT_ONNX_MODELS names, or else in the user's cache.
"""

import os
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

Feed = dict[str, np.ndarray]
PIPER = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


def exported(name: str, make: Callable[[], Any], feed: Feed, outputs: list[str]) -> Path:
    folder = Path(os.environ.get("PLAIT_ONNX_MODELS", Path.home() / ".cache/plait/onnx"))
    path = folder / f"{name}.onnx"
    if path.exists():
        return path
    import torch

    class Chosen(torch.nn.Module):  # type: ignore[misc]
        def __init__(self) -> None:
            super().__init__()
            self.model = make()

        def forward(self, *inputs: torch.Tensor) -> tuple[torch.Tensor, ...]:
            result = self.model(**dict(zip(feed, inputs, strict=True)))
            return tuple(result[output] for output in outputs)

    folder.mkdir(parents=True, exist_ok=True)
    arguments = tuple(torch.from_numpy(x) for x in feed.values())
    torch.onnx.export(
        Chosen().eval(), arguments, path, input_names=list(feed), output_names=outputs
    )
    return path


def pretrained(kind: str, repository: str, **settings: Any) -> Callable[[], Any]:
    def make() -> Any:
        import transformers

        return getattr(transformers, kind).from_pretrained(repository, **settings)

    return make


def noise(*sizes: int) -> np.ndarray:
    return np.random.default_rng(0).standard_normal(sizes, dtype=np.float32)


def ids(low: int, high: int, *sizes: int) -> np.ndarray:
    return np.random.default_rng(1).integers(low, high, sizes)


def minilm(file: str = "model") -> tuple[Path, Feed]:
    mask = np.ones((2, 128), np.int64)
    mask[1, 100:] = 0
    feed = {
        "input_ids": ids(1000, 20000, 2, 128),
        "attention_mask": mask,
        "token_type_ids": np.zeros_like(mask),
    }
    return Path(hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{file}.onnx")), feed


def piper() -> tuple[Path, Feed]:
    phonemes = np.zeros((1, 101), np.int64)
    phonemes[0, ::2] = ids(14, 39, 51)
    feed = {
        "input": phonemes,
        "input_lengths": np.array([101]),
        "scales": np.array([0, 1, 0], np.float32),
    }
    return Path(hf_hub_download(*PIPER)), feed


def kokoro() -> tuple[Path, Feed]:
    feed = {
        "input_ids": np.pad(ids(43, 69, 1, 20), ((0, 0), (1, 1))),
        "style": noise(1, 256) / 10,
        "speed": np.ones(1, np.float32),
    }
    return Path(hf_hub_download("onnx-community/Kokoro-82M-v1.0-ONNX", "onnx/model.onnx")), feed


def resnet() -> tuple[Path, Feed]:
    feed = {"pixel_values": noise(1, 3, 224, 224)}
    make = pretrained("ResNetForImageClassification", "microsoft/resnet-50")
    return exported("resnet", make, feed, ["logits"]), feed


def vit() -> tuple[Path, Feed]:
    feed = {"pixel_values": noise(1, 3, 224, 224)}
    make = pretrained("ViTForImageClassification", "google/vit-base-patch16-224")
    return exported("vit", make, feed, ["logits"]), feed


def detr() -> tuple[Path, Feed]:
    feed = {"pixel_values": noise(1, 3, 480, 640)}
    make = pretrained("DetrForObjectDetection", "facebook/detr-resnet-50")
    return exported("detr", make, feed, ["logits", "pred_boxes"]), feed


def whisper() -> tuple[Path, Feed]:
    feed = {"input_features": noise(1, 80, 3000) / 2, "decoder_input_ids": ids(0, 50000, 1, 16)}
    make = pretrained("WhisperForConditionalGeneration", "openai/whisper-tiny", use_cache=False)
    return exported("whisper", make, feed, ["logits"]), feed


MODELS: dict[str, Callable[[], tuple[Path, Feed]]] = {
    "minilm": minilm,
    "minilm-int8": lambda: minilm("model_quantized"),
    "piper": piper,
    "kokoro": kokoro,
    "resnet": resnet,
    "vit": vit,
    "detr": detr,
    "whisper": whisper,
}
