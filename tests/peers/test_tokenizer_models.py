"""Real models' tokenizers beside the tokenizers package and transformers."""

import pytest
from huggingface_hub import snapshot_download
from plait.models import Tokenizer
from tokenizer_texts import assert_same
from tokenizers import Tokenizer as Oracle
from transformers import AutoTokenizer

pytestmark = pytest.mark.models

MODELS = {
    "gpt2": "openai-community/gpt2",
    "smollm2": "HuggingFaceTB/SmolLM2-135M-Instruct",
    "bert": "google-bert/bert-base-uncased",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "roberta": "FacebookAI/roberta-base",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "t5": "google-t5/t5-small",
    "xlmr": "FacebookAI/xlm-roberta-base",
}


def download(name):
    files = ["config.json", "tokenizer*.json", "special_tokens_map.json"]
    return snapshot_download(MODELS[name], allow_patterns=files)


@pytest.mark.parametrize("name", MODELS)
def test_ids_and_text_are_the_same(name):
    folder = download(name)
    theirs = Oracle.from_file(f"{folder}/tokenizer.json")
    assert_same(Tokenizer.load(folder), theirs, 4000, anywhere=True)


@pytest.mark.parametrize("name", ["smollm2", "minilm", "mpnet"])
def test_roles_and_templates_are_transformers(name):
    ours, theirs = Tokenizer.load(download(name)), AutoTokenizer.from_pretrained(download(name))
    assert ours.special_tokens == theirs.special_tokens_map
    assert ours.chat_templates.get("default") == theirs.chat_template


def test_the_end_token_of_a_folder_that_names_none_is_the_models():
    assert Tokenizer.load(download("gpt2")).special_token_id("eos_token") == 50256


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("minilm", "hi " * 300, [7632] * 300),
        ("minilm", "가", [1455, 30006]),
        ("t5", "\ufb01\uff12", [361, 357]),
        ("t5", "a☃☃b", [3, 9, 2, 115]),
        ("t5", "e\u0302\u0301", [3, 8202]),
    ],
    ids=range(5),
)
def test_known_traps(name, text, ids):
    assert Tokenizer.load(download(name)).encode(text, False) == ids


def test_a_users_text_cannot_spell_t5s_end_token():
    tokenizer = Tokenizer.load(download("t5"))
    assert tokenizer.encode("a</s>", False)[-1] == 1
    assert 1 not in tokenizer.encode("a</s>", False, split_special_tokens=True)
