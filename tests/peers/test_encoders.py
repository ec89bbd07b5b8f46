"""Embedders, rerankers and classifiers beside sentence-transformers and transformers."""

import json
import random
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from plait.models import Classifier, Embedder, Reranker, Tokenizer
from safetensors.torch import load_file, save_file
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer.modules import (
    Dense,
    Normalize,
    Pooling,
    Transformer,
)
from tokenizer_texts import assert_same

FAMILIES = ["bert", "roberta", "xlm-roberta", "camembert", "mpnet", "distilbert"]
MODES = ["cls", "max", "mean", "mean_sqrt_len_tokens", "weightedmean", "lasttoken"]
WORDS = ["a", "b", "cat", "Cat", "dog", "query", ":", "é", "[PAD]"]
VOCABULARY = ["[CLS]", "[PAD]", "[SEP]", "[UNK]", "[MASK]", *WORDS[:-1], "##s", "e"]
# Some are equally long, one is past MPNet's last bucket, and one is cut.
TEXTS = [" ".join(random.Random(n).choices(WORDS, k=n // 2)) for n in [*range(14), 280, 500]]
SENTENCES = [
    "",
    "  A man is eating food.\n",
    "How many people live in Berlin?",
    "Berlin had 3,520,031 registered inhabitants in an area of 891.82 square kilometres.",
    "Čapek écrivait en tchèque; 猫が好きです 😀",
    "The film was a dull, overlong mess. " * 90,
]


def assert_close(ours, theirs):
    ours = np.from_dlpack(ours)
    assert (ours.dtype, ours.shape) == (np.float32, tuple(theirs.shape))
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-4)


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def save_tiny(folder, family="bert", auto=transformers.AutoModel, **settings):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes["hidden_dim" if family == "distilbert" else "intermediate_size"] = 48
    config = transformers.AutoConfig.for_model(
        family, vocab_size=20, max_position_embeddings=162, pad_token_id=1, **sizes, **settings
    )
    torch.manual_seed(0)
    model = auto.from_config(config)
    for parameter in model.parameters():  # biases start at 0 and gains at 1
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    kind = transformers.BertTokenizer if family == "bert" else transformers.DistilBertTokenizer
    vocab = {token: i for i, token in enumerate(VOCABULARY)}
    kind(vocab, do_lower_case=False, model_max_length=160).save_pretrained(folder)
    return folder


def save_steps(folder, *steps, saver=SentenceTransformer, **settings):
    body = Transformer(str(save_tiny(folder / "body")))
    saver(modules=[body, *steps], device="cpu", **settings).save(
        str(folder / "model"), create_model_card=False
    )
    return folder / "model"


def check_embedder(folder, texts=TEXTS, **options):
    theirs = SentenceTransformer(str(folder), device="cpu")
    ours = Embedder.load(folder)
    assert_close(ours.embed(texts, **options), theirs.encode(texts, **options))
    assert ours.dimension == theirs.get_embedding_dimension()
    assert ours.max_length == theirs.max_seq_length


def check_reranker(folder, query, texts):
    theirs = CrossEncoder(str(folder), device="cpu", activation_fn=torch.nn.Identity())
    expected = theirs.predict([(query, text) for text in texts])
    assert_close(Reranker.load(folder).score(query, texts), expected)


@torch.inference_mode()
def check_classifier(folder, texts):
    ours = Classifier.load(folder)
    theirs = transformers.AutoModelForSequenceClassification.from_pretrained(folder)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    options = {"padding": True, "truncation": True, "return_tensors": "pt"}
    assert_close(ours.classify(texts), theirs(**tokenizer(texts, **options)).logits)
    expected = theirs(**tokenizer(texts, texts[::-1], **options)).logits
    assert_close(ours.classify_pairs(texts, texts[::-1]), expected)
    assert dict(enumerate(ours.labels)) == theirs.config.id2label


@pytest.mark.parametrize("family", FAMILIES)
def test_a_folder_of_transformers_gives_the_mean(family, tmp_path):
    check_embedder(save_tiny(tmp_path, family, transformers.AutoModelForMaskedLM))


@pytest.mark.parametrize("family", FAMILIES)
def test_classifiers_and_rerankers_give_raw_logits(family, tmp_path):
    auto = transformers.AutoModelForSequenceClassification
    labels = {0: "no", 1: "maybe", 2: "yes"}
    check_classifier(save_tiny(tmp_path / "three", family, auto, id2label=labels), TEXTS)
    check_reranker(save_tiny(tmp_path / "one", family, auto, num_labels=1), "cat dog", TEXTS)


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize("modes", ["cls", MODES[::-1]], ids=["one", "all"])
def test_pooling_with_and_without_the_prompt(modes, include_prompt, tmp_path):
    prompts = {"query": "query : ", "document": "dog "}
    pooling = Pooling(32, modes, include_prompt)
    folder = save_steps(tmp_path, pooling, prompts=prompts, default_prompt_name="document")
    for options in [{}, {"prompt_name": "query"}, {"prompt": "a b a "}, {"prompt": ""}]:
        check_embedder(folder, **options)
    assert Embedder.load(folder).prompts == prompts


def test_dense_steps_normalizing_and_truncation(tmp_path):
    torch.manual_seed(1)
    nn = torch.nn
    kinds = [nn.Identity(), nn.ReLU(), nn.GELU(), nn.SiLU(), nn.Sigmoid()]
    steps = [Dense(32, 32, activation_function=kind, use_residual=True) for kind in kinds]
    steps += [Dense(32, 9, bias=False, use_residual=True), Normalize(), Dense(9, 5)]
    check_embedder(save_steps(tmp_path, Pooling(32), *steps, truncate_dim=4))


def test_the_older_layout(tmp_path):
    folder = tmp_path / "old"
    body = save_tiny(folder / "0_Transformer")
    weights = load_file(body / "model.safetensors")
    old_names = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): weight.clone()
        for name, weight in weights.items()
    }
    save_file(old_names, body / "model.safetensors", {"format": "pt"})
    (body / "sentence_bert_config.json").write_text('{"max_seq_length": 9, "do_lower_case": true}')
    flags = {f"pooling_mode_{name}": True for name in ["mean_tokens", "max_tokens", "lasttoken"]}
    (folder / "1_Pooling").mkdir()
    (folder / "1_Pooling/config.json").write_text(
        json.dumps({"word_embedding_dimension": 32, "pooling_mode_cls_token": False, **flags})
    )
    steps = [
        {"name": str(i), "path": f"{i}_{step}", "type": f"sentence_transformers.models.{step}"}
        for i, step in enumerate(["Transformer", "Pooling", "Normalize"])
    ]
    (folder / "modules.json").write_text(json.dumps(steps))
    check_embedder(folder, [*TEXTS, "CAT É Dogs [MASK] [mask]"])


def test_cross_encoders_as_sentence_transformers_saves_them(tmp_path):
    auto = transformers.AutoModelForSequenceClassification
    plain = save_tiny(tmp_path / "plain", auto=auto, num_labels=1)
    prompts = {"prompts": {"query": "query : "}, "default_prompt_name": "query"}
    saved = CrossEncoder(str(plain), device="cpu", max_length=12, **prompts)
    saved.save(str(tmp_path / "saved"), create_model_card=False)
    scores = Dense(32, 1, activation_function=None, module_output_name="scores")
    for folder in [
        tmp_path / "saved",
        save_steps(tmp_path, Pooling(32), scores, saver=CrossEncoder),
    ]:
        check_reranker(folder, "cat dog", TEXTS)
        with pytest.raises(plait.Error, match="is a reranker"):
            Embedder.load(folder)


@pytest.mark.parametrize(
    "settings",
    [
        {"tokenizer_class": "PreTrainedTokenizerFast"},
        {"tokenizer_class": None},
        {"model_input_names": ["input_ids", "attention_mask"]},
    ],
    ids=["generic", "unnamed", "listed"],
)
def test_the_tokenizers_settings_decide_on_type_ids(settings, tmp_path):
    save_tiny(tmp_path, auto=transformers.AutoModelForSequenceClassification, num_labels=1)
    edit(tmp_path / "tokenizer_config.json", **settings)
    check_reranker(tmp_path, "cat dog", TEXTS)


@pytest.mark.parametrize("lowers", [True, False])
def test_a_folder_with_only_a_word_list(lowers, tmp_path):
    (save_tiny(tmp_path) / "tokenizer.json").unlink()
    (tmp_path / "vocab.txt").write_text("\r\n".join(VOCABULARY) + "\r\n", "utf-8")
    (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowers}))
    check_embedder(tmp_path, [*TEXTS, "Cats É [MASK]猫"])


def test_ids_and_what_python_may_pass(tmp_path):
    model = Embedder.load(save_tiny(tmp_path))
    expected = np.from_dlpack(model.embed(TEXTS))
    ids = [model.tokenizer.encode(text, max_length=model.max_length) for text in TEXTS]
    bare = Embedder.load(tmp_path, ids_only=True)
    assert bare.tokenizer is None
    assert_close(bare.embed_ids(ids), expected)
    assert_close(model.embed(text for text in np.array(TEXTS)), expected)
    assert model.embed([]).shape == (0, 32)
    with ThreadPoolExecutor(4) as pool:
        for vectors in pool.map(model.embed, [TEXTS] * 4):
            assert np.array_equal(np.from_dlpack(vectors), expected)
    with pytest.raises(TypeError, match="a list of texts"):
        model.embed("one text")
    with pytest.raises(TypeError, match="a str for each text"):
        model.embed(["a", None])
    with pytest.raises(UnicodeEncodeError):
        model.embed(["\ud800"])


def test_more_texts_than_are_sorted_at_once_keep_their_order(tmp_path):
    model = Embedder.load(save_tiny(tmp_path))
    assert_close(model.embed(TEXTS * 800), np.tile(np.from_dlpack(model.embed(TEXTS)), (800, 1)))


def test_ctrl_c_stops_a_long_call(interrupt_soon, tmp_path):
    model = Embedder.load(save_tiny(tmp_path))
    texts = [TEXTS[-1]] * 500_000  # minutes of work
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        model.embed(texts)
    assert model.embed(["a"]).shape == (1, 32)


def download(name):
    files = ["*.json", "vocab.txt", "model.safetensors"]
    return snapshot_download(name, allow_patterns=files, ignore_patterns=["onnx/*", "openvino/*"])


@pytest.mark.parametrize(
    "name",
    [
        "sentence-transformers/all-MiniLM-L6-v2",
        "sentence-transformers/all-mpnet-base-v2",
        "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
        "intfloat/e5-small-v2",
    ],
)
@pytest.mark.models
def test_real_embedders(name):
    check_embedder(download(name), SENTENCES)


@pytest.mark.models
def test_a_real_reranker():
    check_reranker(download("cross-encoder/ms-marco-MiniLM-L6-v2"), SENTENCES[2], SENTENCES)


@pytest.mark.models
def test_a_real_classifier_whose_tokenizer_is_a_word_list():
    folder = download("distilbert/distilbert-base-uncased-finetuned-sst-2-english")
    check_classifier(folder, SENTENCES)
    theirs = transformers.AutoTokenizer.from_pretrained(folder).backend_tokenizer
    assert_same(Tokenizer.load(folder), theirs, 1000, anywhere=True)


@pytest.mark.models
def test_minilm_cuts_a_text_to_256_tokens_that_end_in_102():
    model = Embedder.load(download("sentence-transformers/all-MiniLM-L6-v2"))
    expected = model.embed_ids([[101, 7632, 102], [101, *[7632] * 254, 102]])
    assert np.array_equal(
        np.from_dlpack(model.embed(["hi", "hi " * 300])), np.from_dlpack(expected)
    )


@pytest.mark.models
def test_quantized_weights_keep_the_direction():
    folder = download("sentence-transformers/all-MiniLM-L6-v2")
    exact, rounded = (
        np.from_dlpack(Embedder.load(folder, weights=weights).embed(SENTENCES))
        for weights in [None, "q8_0"]
    )
    assert not np.array_equal(exact, rounded)
    assert (exact * rounded).sum(1).min() > 0.995
