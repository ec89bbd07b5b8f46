"""Models pickle by reference, and the receiver refuses files that are not the sender's."""

import copy
import os
import pickle
import re
import shutil
import subprocess
import sys
from pathlib import Path

import plait
import pytest
from plait import _origins, models
from test_onnx import NEGATE, field, model_of, node, values
from tiny_models import WIDTH, save_bert, save_llama, save_weights, write_json

TEXTS = ["a cat sat", "dog"]


def save_steps(folder):
    steps = {"Transformer": "body", "Pooling": "pool", "Dense": "dense"}
    listed = [{"type": f"sentence_transformers.models.{t}", "path": p} for t, p in steps.items()]
    write_json(folder / "modules.json", listed)
    save_bert(folder / "body")
    write_json(folder / "pool/config.json", {"pooling_mode": "cls"})
    write_json(folder / "dense/config.json", {"in_features": WIDTH, "out_features": 3})
    shapes = [("linear.weight", (3, WIDTH)), ("linear.bias", 3)]
    save_weights(folder / "dense/model.safetensors", shapes)
    return folder


def save_shards(folder):
    whole = save_llama(folder) / "model.safetensors"
    shards = {}
    for i, (name, tensor) in enumerate(plait.load(whole).items()):
        shards[name] = f"{i}.safetensors"
        plait.save({name: tensor}, folder / shards[name])
    write_json(folder / "model.safetensors.index.json", {"weight_map": shards})
    whole.unlink()
    return folder


def save_gguf(folder):
    models.convert_to_gguf(save_llama(folder), folder / "model.gguf")
    return folder / "model.gguf"


def save_split_gguf(folder):
    whole = save_gguf(folder)
    metadata, tensors = plait.io.GgufFile(whole).metadata(typed=True), plait.load(whole)
    for i in range(2):
        part = dict(list(tensors.items())[i::2])
        split = {"split.no": i, "split.count": 2}
        plait.save(part, folder / f"m-0000{i + 1}-of-00002.gguf", metadata | split)
    return folder / "m-00001-of-00002.gguf"


def save_onnx(folder):
    folder.mkdir()
    (folder / "w.bin").write_bytes(b"\x01\x02")
    external = field(13, field(1, b"location"), field(2, b"w.bin")) + b"\x70\x01"
    weight = field(5, b"\x08\x02\x10\x03", field(8, b"w"), external)
    graph = model_of(node(b"Add", [b"x", b"w"], b"y"), weight, values(11, b"x"), values(12, b"y"))
    (folder / "m.onnx").write_bytes(graph)
    return folder / "m.onnx"


def logits(model):
    return model.logits([5, 7]).tolist()


def embed(model):
    return model.embed(TEXTS).tolist()


def encode(tokenizer):
    return tokenizer.encode(TEXTS[0])


def add(model):
    return model.run({"x": plait.ones(2, dtype="int8")})["y"].tolist()


# How it is saved, loaded and used, and a file that it depends on.
KINDS = {
    "language model": (save_llama, models.LanguageModel.load, logits, "model.safetensors"),
    "shards": (save_shards, models.LanguageModel.load, logits, "4.safetensors"),
    "gguf": (save_gguf, models.LanguageModel.load, logits, "model.gguf"),
    "split gguf": (save_split_gguf, models.LanguageModel.load, logits, "m-00002-of-00002.gguf"),
    "embedder": (save_bert, models.Embedder.load, embed, "vocab.txt"),
    "steps": (save_steps, models.Embedder.load, embed, "dense/model.safetensors"),
    "reranker": (
        lambda folder: save_bert(folder, labels=1),
        models.Reranker.load,
        lambda model: model.score("cat", TEXTS).tolist(),
        "model.safetensors",
    ),
    "classifier": (
        lambda folder: save_bert(folder, labels=3),
        models.Classifier.load,
        lambda model: model.classify(TEXTS).tolist(),
        "model.safetensors",
    ),
    "tokenizer": (save_bert, models.Tokenizer.load, encode, "vocab.txt"),
    "its tokenizer": (
        save_steps,
        lambda p: models.Embedder.load(p).tokenizer,
        encode,
        "body/vocab.txt",
    ),
    "onnx": (save_onnx, plait.onnx.Model.load, add, "w.bin"),
}


def replace(path, contents):
    """As a new file, since a model has the old one mapped."""
    path.unlink()
    path.write_bytes(contents)


@pytest.mark.parametrize("kind", KINDS)
def test_a_copy_of_the_files_will_do_but_not_one_that_differs_in_a_bit(kind, tmp_path, monkeypatch):
    save, load, use, name = KINDS[kind]
    folder = tmp_path / "é"
    path = save(folder)
    monkeypatch.chdir(tmp_path)
    model = load(path.relative_to(tmp_path))
    monkeypatch.chdir("/")
    data = pickle.dumps(model)
    assert len(data) < 500 + len(str(path))
    assert copy.copy(model) is model and copy.deepcopy(model) is model

    shutil.copytree(folder.rename(tmp_path / "first"), folder, copy_function=shutil.copy)
    for other in ("README.md", "results.json", "optimizer.safetensors"):
        (folder / other).write_text("{}")
    twin = pickle.loads(data)
    assert type(twin) is type(model) and use(twin) == use(model)
    assert use(pickle.loads(pickle.dumps(twin, 0))) == use(model)

    contents = (folder / name).read_bytes()
    replace(folder / name, contents[:-1] + bytes([contents[-1] ^ 1]))
    with pytest.raises(plait.Error, match=f"{Path(name).name}\" is not the same as the sender's"):
        pickle.loads(data)
    shutil.rmtree(folder)
    with pytest.raises(plait.Error, match=r"reference to .*é.*this machine cannot load") as caught:
        pickle.loads(data)
    assert caught.value.code is plait.ErrorCode.Io


def test_an_optional_file_must_be_on_both_sides_or_on_neither(tmp_path):
    without = pickle.dumps(models.LanguageModel.load(save_llama(tmp_path)))
    write_json(tmp_path / "generation_config.json", {"repetition_penalty": 2})
    with pytest.raises(plait.Error, match=r'config\.json" is present, and the sender had none'):
        pickle.loads(without)
    data = pickle.dumps(models.LanguageModel.load(tmp_path))
    (tmp_path / "generation_config.json").unlink()
    with pytest.raises(plait.Error, match=r'"generation_config\.json" is missing'):
        pickle.loads(data)


def test_a_model_whose_files_were_replaced_is_not_sent_as_the_new_one(tmp_path):
    model = models.Embedder.load(save_bert(tmp_path))
    weights = tmp_path / "model.safetensors"
    plait.save({name: -tensor for name, tensor in plait.load(weights).items()}, weights)
    with pytest.raises(plait.Error, match='safetensors" has changed since the model was loaded'):
        pickle.dumps(model)
    assert encode(pickle.loads(pickle.dumps(model.tokenizer))) == [2, 5, 7, 9, 3]


def test_nor_is_one_whose_files_were_replaced_as_it_loaded(tmp_path):
    def read():
        model = models.Embedder.load(tmp_path)
        save_bert(tmp_path, labels=2)
        return model

    os.utime(save_bert(tmp_path), (0, 0))
    with pytest.raises(plait.Error, match="has changed since the model was loaded"):
        pickle.dumps(_origins.load(tmp_path, {}, read))


def test_the_options_reach_another_process(tmp_path):
    model = models.LanguageModel.load(save_llama(tmp_path), "cpu", "q4_0", "exact", ids_only=True)
    program = """import pickle, sys
model = pickle.load(sys.stdin.buffer)
print([model.precision, model.tokenizer, model.logits([5, 7]).tolist()])"""
    data = pickle.dumps(model)
    (tmp_path / "vocab.txt").unlink()
    printed = subprocess.check_output([sys.executable, "-c", program], input=data)
    assert printed.decode().strip() == str(["exact", None, logits(model)])
    assert logits(model) != logits(models.LanguageModel.load(tmp_path))


def test_every_file_that_a_loader_names_is_checked():
    sources = (Path(__file__).parents[2] / "core/models/src").rglob("*.cpp")
    text = "".join(path.read_text("utf-8") for path in sources if path.parent.name != "convert")
    named = set(re.findall(r'/ "(\w+\.[\w.]+)"', text))
    known = [*_origins.TOKENIZER_FILES, *_origins.MODEL_FILES, _origins.WEIGHTS, _origins.INDEX]
    assert "config.json" in named
    assert [name for name in named if not any(map(Path(name).match, known))] == []


def test_what_has_no_files_or_has_a_state_says_what_to_send(tmp_path):
    (save_llama(tmp_path) / "chat_template.jinja").write_text("{{ messages[0].content }}")
    model = models.LanguageModel.load(tmp_path)
    for value, remedy in [
        (plait.onnx.Model.load(NEGATE), "send the bytes, or load it from a path"),
        (models.Sequence(model), "Sequence, .* send its model and its ids"),
        (models.Chat(model), "send its model and its messages"),
        (models.Sampler(), "send its options"),
        (models.DecodeStream(model.tokenizer), "send its tokenizer"),
    ]:
        for protocol in (0, 5):
            with pytest.raises(TypeError, match=f"cannot pickle .*{remedy}"):
                pickle.dumps(value, protocol)


def test_a_completion_comes_back_whole(tmp_path):
    model = models.LanguageModel.load(save_llama(tmp_path))
    complete = pickle.loads(pickle.dumps(model.complete))
    completion = complete("a cat", 3, ignore_eos=True, log_probabilities=2)
    twin = pickle.loads(pickle.dumps(completion))
    names = [name for name in dir(completion) if not name.startswith("_")]
    assert [len(step) for step in twin.alternatives] == [2, 2, 2]
    assert [getattr(twin, name) for name in names] == [getattr(completion, name) for name in names]
