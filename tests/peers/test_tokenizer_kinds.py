"""Small tokenizers of every kind, trained here, beside the tokenizers package. No downloads."""

import io
import json
import unicodedata

import gguf
import plait
import pytest
import sentencepiece
from plait.models import Tokenizer
from tokenizer_texts import LINES, assert_same, random_texts
from tokenizers import AddedToken, Regex, decoders, models, processors, trainers
from tokenizers import Tokenizer as Oracle
from tokenizers import normalizers as norm
from tokenizers import pre_tokenizers as pre

CORPUS = LINES[::3] + random_texts(150, seed=9)
SPECIAL = ["<unk>", "<s>", "</s>"]
BYTES = [f"<0x{byte:02X}>" for byte in range(256)]
LLAMA3 = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}|"
    r" ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def trained(model, normalizer=None, splitter=None, post=None, decoder=None, **options):
    tokenizer = Oracle(model)
    tokenizer.normalizer = normalizer
    tokenizer.pre_tokenizer = splitter
    tokenizer.post_processor = post
    tokenizer.decoder = decoder
    trainer = getattr(trainers, type(model).__name__.replace("BPE", "Bpe") + "Trainer")
    options = {"vocab_size": 1200, "special_tokens": SPECIAL, "show_progress": False} | options
    # GGUF spells the WordPiece tokens "##▁x" and "x" alike.
    unwanted = "▁" if isinstance(model, models.WordPiece) else ""
    tokenizer.train_from_iterator([x.replace(unwanted, "") for x in CORPUS], trainer(**options))
    return tokenizer


def with_byte_fallback(tokenizer):
    """The bytes were trained as special tokens, and become plain ones."""
    data = json.loads(tokenizer.to_str())
    data["added_tokens"] = data["added_tokens"][: len(SPECIAL)]
    data["model"]["byte_fallback"] = True
    return Oracle.from_str(json.dumps(data))


def begins_with_bos():
    return processors.TemplateProcessing("<s> $A", "<s> $A <s>:1 $B:1", [("<s>", 1)])


def byte_level(pattern=None, normalizer=None, post=None, space=False, **options):
    steps = [pre.Split(Regex(pattern), "isolated")] if pattern else []
    steps.append(pre.ByteLevel(add_prefix_space=space, use_regex=not pattern))
    parts = [normalizer, pre.Sequence(steps), post, decoders.ByteLevel()]
    return trained(models.BPE(**options), *parts, initial_alphabet=pre.ByteLevel.alphabet())


def sentencepiece_bpe(normalizer, splitter, strips):
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse()]
    decoder = decoders.Sequence(steps + [decoders.Strip(" ", 1, 0)] * strips)
    parts = [normalizer, splitter, begins_with_bos(), decoder]
    model = models.BPE(unk_token="<unk>", fuse_unk=True)
    return with_byte_fallback(trained(model, *parts, special_tokens=SPECIAL + BYTES))


def bert(**options):
    post = processors.BertProcessing(("</s>", 2), ("<s>", 1))
    parts = [norm.BertNormalizer(**options), pre.BertPreTokenizer(), post, decoders.WordPiece()]
    return trained(models.WordPiece(unk_token="<unk>"), *parts)


def unigram(normalizer, splitter, **options):
    parts = [normalizer, splitter, None, decoders.Metaspace()]
    return trained(models.Unigram(), *parts, unk_token="<unk>", vocab_size=1500, **options)


SPACES = norm.Replace(" ", "▁")
KINDS = {
    "gpt2": lambda: byte_level(post=processors.ByteLevel()),
    "roberta": lambda: byte_level(
        post=processors.RobertaProcessing(("</s>", 2), ("<s>", 1)), space=True
    ),
    "llama3": lambda: byte_level(
        LLAMA3,
        post=processors.Sequence([processors.ByteLevel(), begins_with_bos()]),
        ignore_merges=True,
    ),
    "qwen": lambda: byte_level(LLAMA3.replace("{1,3}", ""), norm.NFC()),
    "llama2": lambda: sentencepiece_bpe(norm.Sequence([norm.Prepend("▁"), SPACES]), None, True),
    "mistral": lambda: sentencepiece_bpe(None, pre.Metaspace("▁", "first", False), True),
    "gemma": lambda: sentencepiece_bpe(SPACES, pre.Split(" ", "merged_with_previous"), False),
    "suffixed": lambda: trained(
        models.BPE(unk_token="<unk>"),
        norm.Sequence([norm.NFKC(), norm.Lowercase()]),
        pre.Whitespace(),
        decoder=decoders.BPEDecoder(),
        end_of_word_suffix="</w>",
    ),
    "prefixed": lambda: trained(
        models.BPE(), splitter=pre.WhitespaceSplit(), continuing_subword_prefix="##"
    ),
    "bert": bert,
    "bert_cased": lambda: bert(lowercase=False, handle_chinese_chars=False),
    "unigram": lambda: unigram(
        norm.Sequence([norm.Nmt(), norm.NFKC(), norm.Replace(Regex(" {2,}"), " ")]), pre.Metaspace()
    ),
    "unigram_bytes": lambda: with_byte_fallback(
        unigram(norm.Strip(), pre.Metaspace("▁", "first"), special_tokens=SPECIAL + BYTES)
    ),
}


def loaded(theirs, folder):
    theirs.save(str(folder / "tokenizer.json"))
    return Tokenizer.load(folder), Oracle.from_file(str(folder / "tokenizer.json"))


@pytest.mark.parametrize("kind", KINDS)
def test_a_trained_tokenizer_gives_the_same_ids_and_text(kind, tmp_path):
    theirs = KINDS[kind]()
    theirs.add_special_tokens([AddedToken("<mask>", lstrip=True), AddedToken("<r>", rstrip=True)])
    theirs.add_tokens(["Ünï", "<r>x", AddedToken("of", single_word=True, normalized=False)])
    assert_same(*loaded(theirs, tmp_path), 400)


def speller():
    """Shows its steps' work: a token for each byte, and one more for each that begins a word."""
    letters = sorted(pre.ByteLevel.alphabet())
    tokens = letters + ["##" + letter for letter in letters]
    vocab = {token: id for id, token in enumerate(tokens)}
    return Oracle(models.BPE(vocab, [], continuing_subword_prefix="##"))


def assert_spelled_alike(folder, texts, normalizer=None, splitter=None):
    theirs = speller()
    theirs.normalizer = normalizer
    bytewise = pre.ByteLevel(add_prefix_space=False, use_regex=False)
    theirs.pre_tokenizer = pre.Sequence([splitter, bytewise] if splitter else [bytewise])
    ours, theirs = loaded(theirs, folder)
    for text, expected in zip(texts, theirs.encode_batch_fast(texts), strict=True):
        assert ours.encode(text) == expected.ids, json.dumps(text)


PATTERNS = [
    *[r"\s+", r"\S\s", r"\w+|[^\w\s]+", r"\W", r"x*", r"^.|.$", r"\p{Han}+", r"\h{,2}\u00e9?"],
    *[r" ?[^(\s|[.,!?…。])]+", r"(?m:a.b)", r"\d{2}", r"(?<=e)\b", r".\b.", r"\B.\B"],
]
SPLITTERS = [
    *[pre.Split(Regex(pattern), "isolated") for pattern in PATTERNS],
    *[pre.Split(Regex("[ e]"), how, invert) for how in BEHAVIORS for invert in [False, True]],
    *[pre.Punctuation(how) for how in BEHAVIORS],
    *[pre.Digits(False), pre.Digits(True), pre.CharDelimiterSplit("e")],
    pre.Metaspace("_", "never"),
]


@pytest.mark.parametrize("splitter", SPLITTERS, ids=str)
def test_a_pre_tokenizer_splits_alike(splitter, tmp_path):
    assert_spelled_alike(tmp_path, random_texts(150), splitter=splitter)


STEPS = {
    "nfc": {"normalizer": norm.NFC()},
    "nfkd": {"normalizer": norm.NFKD()},
    "accents": {"normalizer": norm.Sequence([norm.Nmt(), norm.StripAccents()])},
    "bert": {"normalizer": norm.BertNormalizer(), "splitter": None},
    "punctuation": {"splitter": pre.BertPreTokenizer()},
    "words": {"splitter": pre.Whitespace()},
}


@pytest.mark.parametrize("step", STEPS)
def test_every_character_of_unicode_15_is_treated_alike(step, tmp_path):
    codes = [
        *range(0x3500),
        *range(0x9F00, 0xAD00),
        *range(0xF8F0, 0x20010),
        *range(0x2F800, 0x2FA20),
    ]
    known = [chr(code) for code in codes if unicodedata.category(chr(code)) != "Cn"]
    parts = [f"a{character}\u0334" for character in known]
    texts = ["".join(parts[i : i + 50]) for i in range(0, len(parts), 50)]
    assert_spelled_alike(tmp_path, texts, **STEPS[step])


@pytest.mark.parametrize(
    "steps",
    [
        [decoders.ByteLevel(), decoders.Replace("th", "#"), decoders.Strip("#", 2, 0)],
        [decoders.Strip("Ġ", 1, 0), decoders.Fuse(), decoders.Metaspace("Ġ", "never")],
        [decoders.Replace(Regex("[a-f]+"), "_"), decoders.WordPiece("Ġ", cleanup=False)],
    ],
    ids=str,
)
def test_decoders_chain_alike(steps, tmp_path):
    theirs = byte_level()
    theirs.decoder = decoders.Sequence(steps)
    assert_same(*loaded(theirs, tmp_path), 100)


@pytest.mark.parametrize("kind", ["llama3", "llama2", "bert", "unigram"])
def test_split_special_tokens_gives_none_of_them(kind, tmp_path):
    ours, theirs = loaded(KINDS[kind](), tmp_path)
    theirs.encode_special_tokens = True
    for text in random_texts(200, ["<s>", "</s>"]):
        ids = ours.encode(text, False, split_special_tokens=True)
        assert not {1, 2} & set(ids)
        expected = theirs.encode(text, add_special_tokens=False).ids
        assert ids == expected or {1, 2} & set(expected)


def write_gguf(path, model, tokens, types, **keys):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model(model)
    writer.add_token_list(tokens)
    writer.add_token_types(types)
    for name, value in keys.items():
        getattr(writer, f"add_{name}")(value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return Tokenizer.load(path)


@pytest.mark.parametrize(
    ("kind", "model", "keys"),
    [
        ("gpt2", "gpt2", {"tokenizer_pre": "gpt-2"}),
        ("llama3", "gpt2", {"tokenizer_pre": "llama-bpe"}),
        ("qwen", "gpt2", {"tokenizer_pre": "qwen2"}),
        ("gemma", "gemma4", {}),
        ("bert", "bert", {"sep_token_id": 2, "unk_token_id": 0}),
    ],
)
def test_a_gguf_gives_what_its_source_does(kind, model, keys, tmp_path):
    theirs = KINDS[kind]()
    tokens = [theirs.id_to_token(id) for id in range(theirs.get_vocab_size())]
    if model == "bert":
        tokens[3:] = [token[2:] if token[:2] == "##" else "▁" + token for token in tokens[3:]]
    else:
        merges = json.loads(theirs.to_str())["model"]["merges"]
        keys = keys | {"token_merges": [" ".join(merge) for merge in merges]}
    types = [3 if token in SPECIAL else 1 for token in tokens]
    ours = write_gguf(tmp_path / "m.gguf", model, tokens, types, bos_token_id=1, **keys)
    assert_same(ours, theirs, 200)


@pytest.mark.parametrize("kind", ["bpe", "unigram"])
def test_a_gguf_of_a_sentencepiece_model_gives_its_ids(kind, tmp_path):
    proto = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(LINES),
        model_writer=proto,
        model_type=kind,
        vocab_size=600,
        byte_fallback=kind == "bpe",
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=kind == "bpe",
        minloglevel=2,
    )
    theirs = sentencepiece.SentencePieceProcessor(model_proto=proto.getvalue())
    ids = list(range(600))
    ours = write_gguf(
        tmp_path / "m.gguf",
        "llama" if kind == "bpe" else "t5",
        theirs.id_to_piece(ids),
        [2, 3, 3] + [1] * 597,
        token_scores=theirs.get_score(ids),
        unk_token_id=0,
        bos_token_id=1,
        eos_token_id=2,
    )
    for text in random_texts(300):
        if kind == "bpe":
            assert ours.encode(text, False) == theirs.encode(text), json.dumps(text)
        elif not text.startswith((" ", "▁")):  # the package adds no second space
            # Equally likely cuts are chosen by rounding.
            assert sorted(ours.encode(text, False)) == sorted(theirs.encode(text)), json.dumps(text)


def test_errors_are_pythons(tmp_path):
    ours, _ = loaded(speller(), tmp_path)
    with pytest.raises(UnicodeEncodeError):
        ours.encode("\ud800")
    with pytest.raises(plait.Error, match="negative"):
        ours.decode([-1])
    with pytest.raises(plait.Error, match=r"missing\.json"):
        Tokenizer.load(tmp_path / "missing.json")
