"""`plait convert` from folder to folder, as transformers then reads it."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers
from huggingface_hub import hf_hub_download
from plait.models import Embedder, LanguageModel
from safetensors.torch import load_file, save_file
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules
from transformers import AutoConfig, AutoModel, AutoModelForCausalLM

SOURCE = Path(__file__).parents[2] / "core/models/src/convert/float8_layers.cpp"
FAMILIES = re.findall(r'"(.+?)"', SOURCE.read_text().split("kFamilies[]")[1].split(";")[0])
FLOAT8 = ["--dtype", "float8_e4m3fn", "--scale"]
IDS = torch.tensor([[(37 * i + 5) % 90 + 4 for i in range(12)]])
TEXT = (
    "The river rises in the mountains of the north, and flows for three hundred miles before it "
    "reaches the sea. In spring the snow melts, and the water often floods the fields along its "
    "banks. Farmers have learned to plant their crops late, when the ground is dry again."
)
SIZES = {
    "hidden_size d_model embedding_size": 32,
    "intermediate_size d_ff ffn_dim encoder_ffn_dim decoder_ffn_dim hidden_dim": 48,
    "word_embed_proj_dim": 16,
    "num_hidden_layers num_decoder_layers decoder_layers": 2,
    "num_attention_heads num_key_value_heads decoder_attention_heads": 2,
    "head_dim d_kv": 16,
    "rotary_dim": 8,
    "vocab_size decoder_vocab_size": 100,
    "pad_token_id bos_token_id eos_token_id decoder_start_token_id": 1,
    "image_size": 28,
    "patch_size": 14,
    "max_source_positions": 8,
}


def shrunk(config):
    """The family's settings, with small sizes."""
    own = config.to_dict()
    names = {config.attribute_map.get(k, k): v for keys, v in SIZES.items() for k in keys.split()}
    settings = {name: size for name, size in names.items() if name in own}
    for name in config.sub_configs.keys() & {"text_config", "vision_config"}:
        settings[name] = shrunk(getattr(config, name))
    if config.model_type == "gpt_neo":
        settings["attention_types"] = [[["global", "local"], 1]]
    return settings


def save(folder, family, kind=AutoModelForCausalLM, **more):
    torch.manual_seed(0)
    model = kind.from_config(AutoConfig.for_model(family, **shrunk(AutoConfig.for_model(family))))
    for weight in model.parameters():
        weight.data += 0.05 * torch.randn_like(weight)
    model.save_pretrained(folder, **more)
    return model.eval()


def convert(*arguments):
    line = [os.environ["PLAIT_CLI"], "convert", *map(str, arguments)]
    result = subprocess.run(line, capture_output=True, text=True, check=False)
    if result.returncode != 0:
        raise ValueError(result.stderr)
    return result.stdout


def load(folder, kind=AutoModelForCausalLM, **options):
    model, found = kind.from_pretrained(folder, output_loading_info=True, **options)
    assert not [key for keys in found.values() for key in keys if "weight_scale" in str(key)]
    return model


def output_of(model):
    torch.manual_seed(1)
    inputs = {
        "input_ids": IDS,
        "pixel_values": torch.rand(1, 3, 28, 28),
        "input_features": torch.rand(1, 80, 16),
    }
    more = {"decoder_input_ids": IDS} if model.config.is_encoder_decoder else {}
    with torch.no_grad():
        return model(**{model.main_input_name: inputs[model.main_input_name]}, **more)[0].float()


def relative_error(ours, theirs):
    return float((ours - theirs).norm() / theirs.norm())


def widened(folder):
    tensors = load_file(folder / "model.safetensors")
    return {
        name: tensor.float() * tensors.get(name + "_scale", 1)
        for name, tensor in tensors.items()
        if not name.endswith(".weight_scale")
    }


def head_of(family):
    """With a head where it has one, since those are what gets tied."""
    config = type(AutoConfig.for_model(family))
    kinds = ["SpeechSeq2Seq", "Seq2SeqLM", "MaskedLM", "CausalLM", "ImageClassification"]
    classes = [getattr(transformers, "AutoModelFor" + kind) for kind in kinds]
    return next(kind for kind in classes if config in kind._model_mapping)


@pytest.mark.parametrize("family", FAMILIES)
def test_transformers_applies_every_scale(family, tmp_path):
    kind = head_of(family)
    save(tmp_path / "in", family, kind)
    names = list(load_file(tmp_path / "in/model.safetensors").items())
    matrices = [name for name, tensor in names if tensor.dim() == 2 and re.search(r"\.\d\.", name)]
    convert(tmp_path / "in", tmp_path / "out", *FLOAT8, "channel", "--keep", matrices[-1])
    assert len(load_file(tmp_path / "out/model.safetensors")) > len(names) + 2
    save_file(widened(tmp_path / "out"), tmp_path / "in/model.safetensors")
    for loader in kind, AutoModel:
        expected = output_of(load(tmp_path / "in", loader))
        assert relative_error(output_of(load(tmp_path / "out", loader)), expected) < 1e-5


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float16"])
@pytest.mark.parametrize("scale", ["tensor", "channel"])
def test_float8_and_back_is_near_the_original_in_both_libraries(dtype, scale, tmp_path):
    original = output_of(save(tmp_path / "in", "llama", max_shard_size="20KB"))
    convert(tmp_path / "in", tmp_path / "wide", "--dtype", dtype)
    convert(tmp_path / "wide", tmp_path / "fp8", *FLOAT8, scale, "--max-shard-size", "9KB")
    convert(tmp_path / "fp8", tmp_path / "back", "--dtype", dtype, "--max-shard-size", "none")
    for folder, most in ("wide", 0.02), ("fp8", 0.05), ("back", 0.05):
        theirs = load(tmp_path / folder)
        ours = LanguageModel.load(tmp_path / folder, precision="exact").logits(IDS[0].tolist())
        assert relative_error(output_of(theirs), original) < most
        assert relative_error(torch.from_dlpack(ours), original) < most
        assert theirs.dtype == getattr(torch, dtype)
    config = (tmp_path / "in/config.json").read_text().replace("float32", dtype)
    assert (tmp_path / "back/config.json").read_text() == config
    assert sorted(os.listdir(tmp_path / "back"))[2:] == ["model.safetensors"]


def test_float8_with_no_scales_is_widened_on_loading(tmp_path):
    theirs = save(tmp_path, "gpt2")
    convert(tmp_path, tmp_path, "--dtype", "float8_e4m3fn")
    for weight in theirs.parameters():
        weight.data = weight.data.to(torch.float8_e4m3fn).float()
    assert relative_error(output_of(load(tmp_path)), output_of(theirs)) < 1e-5


@pytest.mark.parametrize("size", ["4KB", "30KB", "1MB"])
def test_resharding_in_place_changes_no_value(size, tmp_path):
    theirs = save(tmp_path, "qwen2", max_shard_size="15KB")
    convert(tmp_path, tmp_path, "--max-shard-size", size)
    assert torch.equal(output_of(load(tmp_path)), output_of(theirs))


@pytest.mark.parametrize("options", [["--dtype", "bfloat16"], [*FLOAT8, "channel"]])
def test_sentence_transformers_reads_its_steps(options, tmp_path):
    save(tmp_path / "bert", "bert", AutoModel)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "cat", "sat"]
    tokenizer = transformers.BertTokenizer({word: i for i, word in enumerate(words)})
    tokenizer.save_pretrained(tmp_path / "bert")
    steps = [modules.Transformer(str(tmp_path / "bert")), modules.Pooling(32), modules.Dense(32, 5)]
    theirs = SentenceTransformer(modules=[*steps, modules.Normalize()], device="cpu")
    theirs.save(str(tmp_path / "in"), create_model_card=False)
    convert(tmp_path / "in", tmp_path / "out", *options, "--max-shard-size", "10KB")
    texts = ["a cat sat", "cat"]
    again = SentenceTransformer(str(tmp_path / "out"), device="cpu").encode(texts)
    ours = np.from_dlpack(Embedder.load(tmp_path / "out").embed(texts))
    np.testing.assert_allclose(again, theirs.encode(texts), atol=0.03)
    np.testing.assert_allclose(ours, theirs.encode(texts), atol=0.03)


@pytest.mark.parametrize(("family", "cause"), [("gpt2", "Conv1D"), ("mixtral", "may not apply")])
def test_a_family_that_would_be_misread_is_refused(family, cause, tmp_path):
    save(tmp_path / "in", family)
    with pytest.raises(ValueError, match=f'model_type is "{family}".*{cause}'):
        convert(tmp_path / "in", tmp_path / "out", *FLOAT8, "channel")
    assert os.listdir(tmp_path) == ["in"]


@pytest.mark.models
def test_a_real_model_in_a_hub_cache_keeps_its_answers(tmp_path):
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    for file in "config.json", "tokenizer.json", "tokenizer_config.json", "model.safetensors":
        snapshot = Path(hf_hub_download(name, file)).parent
    convert(snapshot, tmp_path / "fp8", *FLOAT8, "channel", "--max-shard-size", "100MB")
    tokenizer = transformers.AutoTokenizer.from_pretrained(tmp_path / "fp8")
    ids = torch.tensor([tokenizer(TEXT).input_ids])
    with torch.no_grad():
        original, theirs = (
            load(folder, dtype=torch.float32)(ids, labels=ids)
            for folder in (snapshot, tmp_path / "fp8")
        )
    ours = LanguageModel.load(tmp_path / "fp8", precision="exact").logits(ids[0].tolist())
    assert relative_error(torch.from_dlpack(ours), theirs.logits[0]) < 1e-4
    assert theirs.loss.exp().item() == pytest.approx(original.loss.exp().item(), rel=0.05)
