"""plait.models.LanguageModel beside transformers in float32."""

import json
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import plait
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from plait.models import Chat, LanguageModel, Sampler, Sequence
from transformers import AutoConfig, AutoModelForCausalLM, AutoTokenizer

CHAT_MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TINY = {
    "vocab_size": 97,
    "hidden_size": 64,
    "intermediate_size": 96,
    "num_hidden_layers": 3,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 128,
    "pad_token_id": None,
    "bos_token_id": None,
    "eos_token_id": None,
}
IDS = [(i * i + 5) % 97 for i in range(40)]
ORIGINAL = {"original_max_position_embeddings": 32}
LLAMA3 = {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, **ORIGINAL}
YARN = {"type": "yarn", "factor": 4.0, **ORIGINAL}
GEMMA = {"head_dim": 24, "sliding_window": 5, "query_pre_attn_scalar": 10}
LONG = {"type": "longrope", "short_factor": [1, 1.1, 1.5, 2], "long_factor": [1, 2, 5, 9]}
# As config.json has them: most in the spelling of transformers 4, which is what the hub holds.
VARIANTS = [
    ("gpt2", {}),
    ("gpt2", {"activation_function": "relu", "scale_attn_by_inverse_layer_idx": True}),
    ("gpt2", {"scale_attn_weights": False, "tie_word_embeddings": False, "n_inner": 40}),
    ("llama", {"head_dim": 12, "attention_bias": True, "mlp_bias": True, "hidden_act": "gelu"}),
    ("llama", {"tie_word_embeddings": True, "rope_theta": 50.0}),
    ("llama", {"rope_scaling": {"type": "linear", "factor": 4.0}}),
    ("llama", {"rope_scaling": {"type": "dynamic", "factor": 4.0}}),
    ("llama", {"rope_scaling": {"rope_type": "llama3", **LLAMA3}}),
    ("llama", {"rope_parameters": {"rope_type": "llama3", "rope_theta": 99.0, **LLAMA3}}),
    ("llama", {"rope_scaling": YARN}),
    ("llama", {"rope_scaling": YARN | {"beta_fast": 2, "beta_slow": 0.1, "truncate": False}}),
    ("llama", {"rope_scaling": YARN | {"mscale": 2.0, "mscale_all_dim": 0.5}}),
    ("mistral", {"sliding_window": 3, "use_sliding_window": False}),
    ("mistral", {"sliding_window": None}),
    ("qwen2", {"sliding_window": 3, "max_window_layers": 1}),
    ("qwen2", {"sliding_window": 3, "max_window_layers": 1, "use_sliding_window": True}),
    ("qwen3", {"head_dim": 8, "rope_scaling": YARN | {"attention_factor": 1.5}}),
    ("qwen3", {"attention_bias": True}),
    ("gemma2", GEMMA),
    ("gemma2", GEMMA | {"attn_logit_softcapping": 2.0, "final_logit_softcapping": None}),
    ("gemma3_text", GEMMA | {"sliding_window_pattern": 3, "rope_local_base_freq": 20.0}),
    (
        "gemma3_text",
        GEMMA
        | {"sliding_window_pattern": 2, "rope_scaling": {"rope_type": "linear", "factor": 8.0}},
    ),
    (
        "gemma3_text",
        GEMMA
        | {
            "layer_types": ["full_attention"] + ["sliding_attention"] * 2,
            "final_logit_softcapping": 3.0,
        },
    ),
    ("phi3", {"sliding_window": 7}),
    ("phi3", {"partial_rotary_factor": 0.5, "rope_scaling": LONG, **ORIGINAL}),
]


def save(model, folder):
    torch.manual_seed(0)
    for parameter in model.parameters():  # biases start at 0 and gains at 1, which hides mistakes
        parameter.data += 0.15 * torch.randn_like(parameter)
    model.save_pretrained(folder, max_shard_size="200KB")
    return model.eval()


def tiny(folder, kind, settings):
    config = TINY | settings | {"model_type": kind}
    (folder / "config.json").write_text(json.dumps(config))
    read = AutoConfig.from_pretrained(folder)
    return save(AutoModelForCausalLM.from_config(read, attn_implementation="eager"), folder), config


@torch.inference_mode()
def assert_logits(actual, model, ids, rows=slice(None)):
    expected = model(torch.tensor([ids])).logits[0, rows]
    np.testing.assert_allclose(np.from_dlpack(actual), expected, rtol=0, atol=2e-4)


@pytest.mark.parametrize(("kind", "settings"), VARIANTS)
def test_logits_of_each_family(kind, settings, tmp_path):
    theirs, config = tiny(tmp_path, kind, settings)
    as_saved_today = LanguageModel.load(tmp_path)
    assert as_saved_today.tokenizer is None
    assert_logits(as_saved_today.logits(IDS), theirs, IDS)
    (tmp_path / "config.json").write_text(json.dumps(config))
    sequence = Sequence(LanguageModel.load(tmp_path))
    for end in [4, 6, 7, 32, 33, 40]:
        assert_logits(sequence.feed(IDS[len(sequence) : end]), theirs, IDS[:end], -1)
    sequence.rewind(9)
    assert_logits(sequence.feed(IDS[9:11]), theirs, IDS[:11], -1)


def test_mistral_has_a_window_of_4096_unless_it_says_otherwise(tmp_path):
    narrow = {"num_hidden_layers": 1, "max_position_embeddings": 5000}
    _, config = tiny(tmp_path, "mistral", narrow)
    (tmp_path / "config.json").write_text(json.dumps(config))
    model = LanguageModel.load(tmp_path)

    def after(first, count):
        return Sequence(model).feed([first] + [7] * count).tolist()

    assert after(1, 4096) == after(2, 4096)
    assert after(1, 4095) != after(2, 4095)


def test_the_text_model_of_a_gemma_3_that_sees(tmp_path):
    vision = {
        "hidden_size": 8,
        "intermediate_size": 8,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
    }
    config = transformers.Gemma3Config(
        text_config=TINY | GEMMA, vision_config=vision | {"image_size": 32}, mm_tokens_per_image=4
    )
    theirs = save(transformers.Gemma3ForConditionalGeneration(config), tmp_path)
    assert_logits(LanguageModel.load(tmp_path).logits(IDS), theirs, IDS)


@pytest.mark.parametrize("kind", ["gpt2", "phi3"])
@pytest.mark.parametrize("weights", ["q8_0", "q4_0"])
def test_quantizing_while_loading_gives_the_model_with_rounded_weights(kind, weights, tmp_path):
    theirs, _ = tiny(tmp_path, kind, {})
    for name, module in theirs.named_modules():
        is_transposed = isinstance(module, transformers.Conv1D)
        if is_transposed or isinstance(module, torch.nn.Linear):
            matrix = module.weight.data.T if is_transposed else module.weight.data
            rounded = plait.nn.Weight.quantize(plait.from_dlpack(matrix), weights).dequantize()
            assert not matrix.equal(torch.from_dlpack(rounded)), name
            matrix.copy_(torch.from_dlpack(rounded))
    assert LanguageModel.load(tmp_path, weights=weights).precision == "fast"
    assert_logits(LanguageModel.load(tmp_path, "cpu", weights, "exact").logits(IDS), theirs, IDS)


@pytest.mark.parametrize("seed", range(30))
def test_the_sampler_keeps_what_transformers_keeps(seed):
    random = np.random.default_rng(seed)
    logits = torch.tensor(random.normal(0, 3, (1, 500)), dtype=torch.float32)
    prompt = torch.tensor(random.integers(0, 500, (1, 80)))
    penalty, temperature = random.uniform(0.5, 2, 2)
    k, p, least = int(random.choice([3, 50, 999])), random.uniform(0.1, 1), random.choice([0, 0.05])
    steps = transformers.LogitsProcessorList(
        [
            transformers.RepetitionPenaltyLogitsProcessor(penalty),
            transformers.TemperatureLogitsWarper(temperature),
            transformers.TopKLogitsWarper(k),
            transformers.TopPLogitsWarper(p),
            transformers.MinPLogitsWarper(least),
        ]
    )
    ours = Sampler(
        temperature,
        top_k=k,
        top_p=p,
        min_p=least,
        repetition_penalty=penalty,
        prompt=prompt[0].tolist(),
    )
    expected = steps(prompt, logits.clone()).softmax(1)[0]
    np.testing.assert_allclose(np.from_dlpack(ours.probabilities(logits[0])), expected, atol=1e-6)


def test_generation_follows_the_generation_config(tmp_path):
    theirs, _ = tiny(tmp_path, "qwen2", {})
    theirs.generation_config.update(repetition_penalty=1.7, eos_token_id=[3, 60])
    theirs.generation_config.save_pretrained(tmp_path)
    prompts = [IDS[:size] for size in (1, 9, 30)]
    expected = [
        theirs.generate(torch.tensor([ids]), max_new_tokens=50)[0, len(ids) :].tolist()
        for ids in prompts
    ]
    model = LanguageModel.load(tmp_path)
    assert model.generate(prompts, 50) == expected
    with ThreadPoolExecutor(3) as pool:
        assert list(pool.map(lambda ids: model.generate(np.array(ids), 50), prompts)) == expected


def test_a_callback_may_stop_or_raise_but_not_reenter(tmp_path):
    tiny(tmp_path, "llama", {})
    sequence = Sequence(LanguageModel.load(tmp_path))
    assert len(sequence.complete(IDS, 3, on_token=lambda *_: None).ids) == 3
    stopped = sequence.complete(IDS, 3, on_token=lambda *_: False)
    assert (stopped.stop_reason, len(stopped.ids), stopped.cached_tokens) == ("cancelled", 1, 39)
    with pytest.raises(ZeroDivisionError):
        sequence.complete(IDS, on_token=lambda *_: 1 / 0)
    with pytest.raises(plait.Error, match="is using this object"):
        sequence.complete(IDS, on_token=lambda *_: sequence.reset())
    assert sequence.fork().ids == IDS


def test_ctrl_c_stops_generation(interrupt_soon, tmp_path):
    tiny(tmp_path, "llama", {"max_position_embeddings": 2**30})
    model = LanguageModel.load(tmp_path)
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        model.generate(IDS, 10**9)


def download(name):
    return snapshot_download(
        name, allow_patterns=["*config.json", "tokenizer.json", "model.safetensors"]
    )


@pytest.mark.models
def test_distilgpt2_counts():
    model = LanguageModel.load(download("distilbert/distilgpt2"))
    prompt = "one, two, three,"
    assert model.generate(prompt, 5) == model.generate(prompt, 5, 1e-38) == " four, five, six"
    assert model.complete(prompt, 5, stop_ids=[50256, 1936]).ids == [1440, 11, 1936]
    pieces = []
    assert model.generate(prompt, 5, stop="r, f", on_text=pieces.append) == " fou"
    assert pieces == [" fou"]
    both = model.complete([prompt, "Monday"], 5)
    assert [one.ids for one in both] == [[1440, 11, 1936, 11, 2237], [383, 717, 640, 314, 1053]]


@pytest.mark.models
@torch.inference_mode()
def test_a_chat_answers_as_transformers_does():
    folder = download(CHAT_MODEL)
    tokenizer = AutoTokenizer.from_pretrained(folder)
    theirs = AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    chat = Chat(LanguageModel.load(folder), system="Be brief.")
    for question in ["What is the capital of France?", "And of Spain?"]:
        reply = chat.send(question, 24, log_probabilities=2)
        inputs = tokenizer.apply_chat_template(
            chat.messages[:-1], add_generation_prompt=True, return_tensors="pt"
        )
        run = theirs.generate(
            **inputs, max_new_tokens=24, return_dict_in_generate=True, output_logits=True
        )
        new = run.sequences[0, inputs["input_ids"].shape[1] :]
        assert reply == tokenizer.decode(new, skip_special_tokens=True)
        best = torch.cat(run.logits).log_softmax(1).topk(2)
        np.testing.assert_allclose(
            chat.last_completion.alternatives,
            torch.stack([best.indices, best.values], 2),
            atol=1e-3,
        )
    assert 0 < chat.last_completion.prompt_tokens - chat.last_completion.cached_tokens < 20
