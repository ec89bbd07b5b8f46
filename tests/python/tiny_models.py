"""Model folders with random weights, written by plait alone."""

import json

import plait

WORDS = ["a", "b", "cat", "dog", "sat", "ran", "on", "mat"]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
WIDTH = 32
SIZES = {"hidden_size": WIDTH, "intermediate_size": WIDTH, "vocab_size": len(VOCABULARY)}
SIZES |= {"num_hidden_layers": 1, "num_attention_heads": 2, "max_position_embeddings": 64}


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value))


def save_weights(path, shapes):
    generator = plait.Generator(len(shapes))
    plait.save({name: plait.randn(sizes, generator=generator) / 4 for name, sizes in shapes}, path)


def save_model(folder, config, shapes):
    write_json(folder / "config.json", SIZES | config)
    write_json(folder / "tokenizer_config.json", {"tokenizer_class": "BertTokenizer"})
    (folder / "vocab.txt").write_text("\n".join(VOCABULARY))
    save_weights(folder / "model.safetensors", shapes)
    return folder


def save_bert(folder, labels=0):
    layer = "encoder.layer.0."
    linear = [f"{layer}attention.self.{name}" for name in ("query", "key", "value")]
    linear += [f"{layer}{name}.dense" for name in ("attention.output", "intermediate", "output")]
    linear += ["pooler.dense"]
    norms = ["embeddings.", f"{layer}attention.output.", f"{layer}output."]
    tables = {"word": len(VOCABULARY), "position": 64, "token_type": 2}
    shapes = [(f"embeddings.{name}_embeddings.weight", (n, WIDTH)) for name, n in tables.items()]
    shapes += [(f"{name}.weight", (WIDTH, WIDTH)) for name in linear]
    shapes += [(f"{name}.bias", WIDTH) for name in linear]
    shapes += [(f"{name}LayerNorm.{part}", WIDTH) for name in norms for part in ("weight", "bias")]
    config = {"model_type": "bert", "type_vocab_size": 2}
    if labels:
        shapes += [("classifier.weight", (labels, WIDTH)), ("classifier.bias", labels)]
        config["id2label"] = {i: f"label {i}" for i in range(labels)}
    return save_model(folder, config, shapes)


def save_llama(folder):
    linear = [f"self_attn.{name}" for name in "qkvo"] + ["mlp.gate", "mlp.up", "mlp.down"]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    shapes = [(f"model.layers.0.{name}_proj.weight", (WIDTH, WIDTH)) for name in linear]
    shapes += [(f"model.{name}.weight", WIDTH) for name in norms]
    shapes += [("model.embed_tokens.weight", (len(VOCABULARY), WIDTH))]
    return save_model(folder, {"model_type": "llama", "tie_word_embeddings": True}, shapes)
