"""Folders of small random models: as GGUF files, and with float8 or int8 weights. No downloads."""

import functools
import json
import os
import subprocess

import gguf
import numpy as np
import plait
import pytest
import torch
import transformers
from plait.models import LanguageModel, Tokenizer, convert_to_gguf
from safetensors.torch import load_file, save_file
from test_tokenizer_kinds import KINDS
from tokenizer_texts import random_texts
from tokenizers import AddedToken
from tokenizers import Tokenizer as Oracle

IDS = [(37 * i + 5) % 1200 for i in range(24)]
SIZES = {
    "vocab_size": 1216,
    "hidden_size": 64,
    "intermediate_size": 256,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "head_dim": 16,
    "max_position_embeddings": 256,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "pad_token_id": 0,
}


def rope(kind, **more):
    old = {"original_max_position_embeddings": 64} if kind != "linear" else {}
    return {"rope_parameters": {"rope_type": kind, "rope_theta": 500.0, "factor": 4.0} | old | more}


LLAMA3 = rope("llama3", low_freq_factor=1.0, high_freq_factor=4.0)
LONG = rope("longrope", short_factor=[1.5] * 8, long_factor=[1.5] * 4 + [3.0] * 4)
LOCAL, GLOBAL = "sliding_attention", "full_attention"
GEMMA3 = {
    GLOBAL: rope("linear")["rope_parameters"],
    LOCAL: {"rope_type": "default", "rope_theta": 99.0},
}
MODELS = {  # the family, its tokenizer and its settings
    "gpt2": ("gpt2", "gpt2", {}),
    "gpt2_by_depth": ("gpt2", "gpt2", {"scale_attn_by_inverse_layer_idx": True}),
    "llama2": ("llama", "llama2", {}),
    "llama_biased": ("llama", "llama2", {"attention_bias": True, "mlp_bias": True}),
    "llama_linear": ("llama", "llama2", rope("linear")),
    "llama3": ("llama", "llama3", LLAMA3 | {"tie_word_embeddings": True}),
    "llama_yarn": ("llama", "llama2", rope("yarn", attention_factor=1.3)),
    "llama_own_yarn": ("llama", "llama2", rope("yarn", beta_fast=4.0, truncate=False)),
    "mistral": ("mistral", "mistral", {"sliding_window": 16, "head_dim": 32}),
    "qwen2": ("qwen2", "qwen", {}),
    "qwen2_window": (
        "qwen2",
        "qwen",
        {"use_sliding_window": True, "sliding_window": 16, "max_window_layers": 1},
    ),
    "qwen3": ("qwen3", "qwen", rope("yarn") | {"head_dim": 32}),
    "gemma2": ("gemma2", "gemma", {"sliding_window": 5, "query_pre_attn_scalar": 20}),
    "gemma3": (
        "gemma3_text",
        "gemma",
        {"sliding_window": 5, "layer_types": [LOCAL, GLOBAL, LOCAL], "rope_parameters": GEMMA3},
    ),
    "phi3": ("phi3", "llama2", {"partial_rotary_factor": 0.5}),
    "phi3_long": ("phi3", "llama2", LONG | {"original_max_position_embeddings": 64}),
}


@functools.cache
def tokenizer_text(kind):
    return KINDS[kind]().to_str()


def save(folder, family, kind, settings):
    torch.manual_seed(0)
    sizes = SIZES | json.loads(json.dumps(settings))
    if family == "gpt2":
        del sizes["num_key_value_heads"], sizes["head_dim"]
    config = transformers.AutoConfig.for_model(family, **sizes)
    model = transformers.AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    for weight in model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    model.save_pretrained(folder)
    if kind:
        (folder / "tokenizer.json").write_text(tokenizer_text(kind))
        update(folder / "tokenizer_config.json", bos_token="<s>", eos_token="</s>")
    return model.eval()


def update(path, **keys):
    path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))


def logits_of(model):
    if isinstance(model, torch.nn.Module):
        return model(torch.tensor([IDS])).logits[0].detach().numpy()
    return np.from_dlpack(LanguageModel.load(model, precision="exact").logits(IDS))


def assert_close(ours, theirs):
    np.testing.assert_allclose(logits_of(ours), logits_of(theirs), atol=2e-4, rtol=0)


def converted(folder, **options):
    convert_to_gguf(folder, folder / "m.gguf", **options)
    return folder / "m.gguf"


def command(*arguments):
    line = [os.environ["PLAIT_CLI"], "convert", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


@pytest.mark.parametrize("name", MODELS)
def test_the_file_gives_the_folders_logits_and_ids(name, tmp_path):
    theirs = save(tmp_path, *MODELS[name])
    path = converted(tmp_path)
    assert_close(path, theirs)
    ours, original = Tokenizer.load(path), Oracle.from_str(tokenizer_text(MODELS[name][1]))
    for text in random_texts(40, seed=3):
        assert ours.encode(text + "<s> a") == original.encode(text + "<s> a").ids
    assert ours.decode([1215]) == ""


@pytest.mark.parametrize("name", ["gpt2", "llama2", "qwen2"])
def test_transformers_reads_the_file(name, tmp_path):
    save(tmp_path, *MODELS[name])
    (tmp_path / "out").mkdir()
    convert_to_gguf(tmp_path, tmp_path / "out/m.gguf")
    theirs = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "out", gguf_file="m.gguf")
    assert_close(tmp_path, theirs)


def test_the_command_quantizes_matrices_and_keeps_what_generation_needs(tmp_path):
    theirs = save(tmp_path, *MODELS["mistral"])
    update(tmp_path / "generation_config.json", eos_token_id=[2, 7], do_sample=True, top_k=9)
    (tmp_path / "chat_template.jinja").write_text("{{ bos_token }}")
    options = ["--weights", "q6_k", "--keep", "output.*"]
    result = command(tmp_path, tmp_path / "m.gguf", *options)
    assert "3 converted to q6_k" in result.stdout
    assert "limits it to 16 tokens" in result.stderr
    file = gguf.GGUFReader(tmp_path / "m.gguf")
    tensors = {tensor.name: tensor for tensor in file.tensors}
    types = {"output": "F32", "blk.0.ffn_down": "Q6_K", "blk.0.attn_k": "Q8_0"}
    assert {name: tensors[name + ".weight"].tensor_type.name for name in types} == types
    keys = theirs.model.layers[0].self_attn.k_proj.weight.detach()
    paired = keys.view(2, 2, 16, 64).transpose(1, 2).reshape(64, 64).numpy()
    blocks = gguf.quants.quantize(paired, gguf.GGMLQuantizationType.Q8_0)
    assert np.array_equal(tensors["blk.0.attn_k.weight"].data, blocks)
    expected = {
        "general.file_type": 18,
        "general.sampling.top_k": 9,
        "llama.context_length": 16,
        "tokenizer.chat_template": "{{ bos_token }}",
        "tokenizer.ggml.add_bos_token": True,
    }
    assert {key: file.fields[key].contents() for key in expected} == expected
    assert LanguageModel.load(tmp_path / "m.gguf").end_ids == [2, 7]


def test_a_folder_with_no_tokenizer_gives_a_file_that_takes_ids(tmp_path):
    theirs = save(tmp_path, "llama", None, {})
    for weight in theirs.parameters():
        weight.data = weight.data.half().float() if weight.dim() == 2 else weight.data
    assert_close(converted(tmp_path, dtype=plait.float16), theirs)


@pytest.mark.parametrize(
    ("family", "kind", "settings", "cause"),
    [
        ("llama", None, {"hidden_act": "relu"}, "config.json.*activation other than silu"),
        ("qwen2", None, LLAMA3, "qwen2 cannot have the rope_type llama3"),
        ("qwen3", None, {"attention_bias": True}, "attention_bias"),
        ("gemma2", None, {"final_logit_softcapping": None}, "final_logit_softcapping"),
        ("llama", "bert", {}, "tokenizer.json.*not BPE"),
        ("llama", "roberta", {}, "normalizer or pre_tokenizer"),
    ],
)
def test_what_llama_cpp_cannot_express_is_refused(family, kind, settings, cause, tmp_path):
    save(tmp_path, family, kind, settings)
    with pytest.raises(Exception, match=cause):
        converted(tmp_path)
    assert not list(tmp_path.glob("*m.gguf*"))


def test_only_phi3s_tokens_may_strip_spaces(tmp_path):
    save(tmp_path, *MODELS["phi3"])
    tokenizer = Oracle.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.add_special_tokens([AddedToken(x, rstrip=True) for x in ["</s>", "<|end|>"]])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    with pytest.raises(Exception, match='differs for "a</s>a </s> a"'):
        converted(tmp_path)
    tokenizer.add_special_tokens(["<|endoftext|>"])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    text = "<|end|>\n a"
    assert Tokenizer.load(converted(tmp_path)).encode(text) == tokenizer.encode(text).ids


def compressed(format, **weights):
    groups = {"group_0": {"weights": {"num_bits": 8, "symmetric": True} | weights}}
    return {"quant_method": "compressed-tensors", "format": format, "config_groups": groups}


@pytest.mark.parametrize(
    ("method", "dtype", "ending", "block"),
    [
        ({"quant_method": "fp8", "weight_block_size": [128, 32]}, "e4m3", "_scale_inv", (128, 32)),
        ({"quant_method": "fbgemm_fp8"}, "e4m3", "_scale", (1, 256)),
        (compressed("int-quantized", strategy="group", group_size=16), "int8", "_scale", (1, 16)),
    ],
)
def test_codes_are_multiplied_by_their_scales(method, dtype, ending, block, tmp_path):
    theirs = save(tmp_path, *MODELS["llama2"])
    tensors = load_file(tmp_path / "model.safetensors")
    for name in [name for name in tensors if "proj" in name]:
        rows, columns = tensors[name].shape
        scales = torch.rand(-(-rows // block[0]), -(-columns // block[1])) / 100
        scales[0, 0] = 0
        codes = (tensors[name] * 100).to(torch.int8 if dtype == "int8" else torch.float8_e4m3fn)
        spread = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)
        theirs.get_parameter(name).data = codes.float() * spread[:rows, :columns]
        tensors |= {name: codes, name + ending: scales}
    save_file(tensors, tmp_path / "model.safetensors")
    update(tmp_path / "config.json", quantization_config=method)
    assert_close(tmp_path, theirs)
    assert_close(converted(tmp_path), theirs)
    save_file(
        {k: v for k, v in tensors.items() if "scale" not in k}, tmp_path / "model.safetensors"
    )
    with pytest.raises(Exception, match=r"weight_scale|lacks the scales"):
        LanguageModel.load(tmp_path)


@pytest.mark.parametrize("name", ["gpt2", "phi3"])
@pytest.mark.parametrize("scale", [[], ["--scale", "tensor"], ["--scale", "channel"]])
def test_what_convert_makes_float8_loads(name, scale, tmp_path):
    theirs = save(tmp_path, *MODELS[name])
    path = tmp_path / "model.safetensors"
    assert command(path, path, "--dtype", "float8_e4m3fn", *scale).returncode == 0
    tensors = load_file(path)
    for key, weight in theirs.named_parameters():
        weight.data = tensors[key].float() * tensors.get(key + "_scale", 1)
    assert_close(tmp_path, theirs)


@pytest.mark.parametrize(
    ("method", "cause"),
    [
        ({"quant_method": "awq"}, 'quant_method is "awq"'),
        ({"load_in_8bit": True}, "quant_method is missing"),
        ({"quant_method": "fp8", "weight_block_size": [96, 96]}, "weight_block_size"),
        (compressed("pack-quantized"), 'format is "pack-quantized"'),
        (compressed("int-quantized", symmetric=False), "group_0.weights.symmetric is false"),
    ],
)
def test_other_quantizations_are_refused_by_name(method, cause, tmp_path):
    save(tmp_path, "llama", None, {})
    update(tmp_path / "config.json", quantization_config=method)
    with pytest.raises(Exception, match=cause):
        LanguageModel.load(tmp_path)
