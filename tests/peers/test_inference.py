"""plait-generate, plait-embed and plait-prompt beside transformers in float32.

They are in the folder of PLAIT_CLI. The four real models are downloaded on first use.
"""

import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = "In a small town by the sea, an old engineer explained to her students why"
TINY = {
    "vocab_size": 97,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "initializer_range": 0.3,
}


def download(model: str) -> str:
    files = ["config.json", "generation_config.json", "tokenizer*.json", "model.safetensors"]
    return snapshot_download(model, allow_patterns=files)


def run(program: str, *arguments: object) -> subprocess.CompletedProcess[str]:
    python = [sys.executable] if program == "plait-prompt" else []
    command = [*python, Path(os.environ["PLAIT_CLI"]).with_name(program), *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def output(program: str, *arguments: object) -> str:
    result = run(program, *arguments)
    assert result.returncode == 0, result.stderr
    return result.stdout


def generated(folder: object, ids: list[int], count: int, *options: object) -> list[int]:
    text = output("plait-generate", folder, "--ids", ids, "--max-new-tokens", count, *options)
    return [int(word) for word in text.split(",")]


@torch.inference_mode()
def greedy(folder: object, ids: list[int], count: int) -> list[int]:
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    model.generation_config = transformers.GenerationConfig(do_sample=False)  # never stops early
    new: list[int] = model.generate(torch.tensor([ids]), max_new_tokens=count)[
        0, len(ids) :
    ].tolist()
    assert len(new) == count
    return new


@torch.inference_mode()
def check_embedding(folder: object, ids: list[int]) -> None:
    states = AutoModel.from_pretrained(folder)(torch.tensor([ids])).last_hidden_state
    expected = torch.nn.functional.normalize(states.mean(1))[0]
    actual = np.array(output("plait-embed", folder, "--ids", ids).split(","), dtype=float)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-5)


def randomized(model: Any) -> Any:
    """Biases start at 0 and gains at 1, which would hide their being left out."""
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    return model


@pytest.mark.parametrize("model", ["distilbert/distilgpt2", "openai-community/gpt2", CHAT_MODEL])
@pytest.mark.models
def test_greedy_tokens_equal_those_of_transformers(model: str) -> None:
    folder = download(model)
    ids = AutoTokenizer.from_pretrained(folder)(TEXT).input_ids
    assert generated(folder, ids, 64) == greedy(folder, ids, 64)


@pytest.mark.parametrize("text", ["", TEXT, TEXT * 30], ids=["empty", "short", "long"])
@pytest.mark.models
def test_embeddings_agree_with_transformers(text: str) -> None:
    folder = download("sentence-transformers/all-MiniLM-L6-v2")
    check_embedding(folder, AutoTokenizer.from_pretrained(folder)(text).input_ids)


def test_a_model_saved_in_shards(tmp_path: Path) -> None:
    torch.manual_seed(0)
    config = transformers.AutoConfig.for_model("llama", **TINY)
    model = randomized(AutoModelForCausalLM.from_config(config))
    model.half().save_pretrained(tmp_path, max_shard_size="20KB")
    assert (tmp_path / "model.safetensors.index.json").exists()
    ids = [5, 96, 0, 17, 17, 42]
    expected = greedy(tmp_path, ids, 24)
    assert generated(tmp_path, ids, 24) == expected
    until_stop = expected[: expected.index(expected[5]) + 1]
    assert generated(tmp_path, ids, 24, "--stop-ids", expected[5]) == until_stop


def test_bert_saved_with_a_head(tmp_path: Path) -> None:
    torch.manual_seed(0)
    model = transformers.BertForMaskedLM(transformers.BertConfig(**TINY))
    randomized(model).save_pretrained(tmp_path)
    check_embedding(tmp_path, [5, 96, 0, 17])


@pytest.mark.models
def test_prompt_answers_as_transformers_does() -> None:
    folder = download(CHAT_MODEL)
    question = "What is the capital of France?"
    tokenizer = AutoTokenizer.from_pretrained(folder)
    turn = [{"role": "user", "content": question}]
    ids = tokenizer.apply_chat_template(turn, add_generation_prompt=True, return_dict=False)
    answer = greedy(folder, ids, 12)
    expected = tokenizer.decode(answer[: answer.index(tokenizer.eos_token_id)])
    assert output("plait-prompt", folder, question) == expected + "\n"


@pytest.mark.models
@pytest.mark.parametrize("text", ["猫猫猫猫猫猫", "-"])
def test_prompt_continues_characters_that_span_tokens_and_a_dash(text: str) -> None:
    folder = download("distilbert/distilgpt2")
    tokenizer = AutoTokenizer.from_pretrained(folder)
    ids = tokenizer(text).input_ids
    expected = tokenizer.decode(ids + greedy(folder, ids, 12))
    assert output("plait-prompt", folder, text, "--max-new-tokens", 12) == expected + "\n"


@pytest.mark.models
def test_prompt_ignores_the_tokenizers_truncation_and_padding(tmp_path: Path) -> None:
    folder = Path(download("distilbert/distilgpt2"))
    for name in ("config.json", "model.safetensors"):
        (tmp_path / name).symlink_to(folder / name)
    tokenizer = AutoTokenizer.from_pretrained(folder, pad_token="!")
    tokenizer(TEXT, truncation=True, padding="max_length", max_length=2)
    tokenizer.backend_tokenizer.save(str(tmp_path / "tokenizer.json"))
    ids = tokenizer(TEXT).input_ids
    expected = tokenizer.decode(ids + greedy(folder, ids, 4))
    assert output("plait-prompt", tmp_path, TEXT, "--max-new-tokens", 4) == expected + "\n"


@pytest.mark.parametrize("model", ["./no/such", "/no/such", "no/such/folder"])
def test_a_missing_folder_is_called_one(model: str) -> None:
    result = run("plait-prompt", model, "Hi")
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert f"there is no folder {model}; name a model's folder" in result.stderr


@pytest.mark.parametrize(
    ("program", "options", "phrase"),
    [
        ("plait-generate", ["--ids", "1,50257"], "id 50257"),
        ("plait-generate", ["--ids", "1", "--score", "2,-1"], "id -1"),
        ("plait-generate", ["--ids", "1,two"], '"two" is not a token id'),
        ("plait-generate", ["--ids", ","], "at least one token id"),
        ("plait-generate", ["--ids", "1," * 1025], "context of 1024"),
        ("plait-generate", ["--ids", "1", "--device", "tpu"], "tpu"),
        ("plait-embed", ["--ids", "1"], 'model_type is "gpt2"'),
        ("plait-prompt", [""], "empty"),
        ("plait-prompt", ["Hi", "--max-new-tokens", "2000"], "context of 1024"),
    ],
)
@pytest.mark.models
def test_mistakes_get_one_line(program: str, options: list[str], phrase: str) -> None:
    result = run(program, download("distilbert/distilgpt2"), *options)
    assert result.returncode in (1, 2)
    assert result.stdout == ""
    assert phrase in result.stderr
    assert result.stderr.count("\n") == 1
