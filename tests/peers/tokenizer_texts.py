"""Seeded texts that tell tokenizers apart, and the comparison with the tokenizers package."""

import json
import random
import unicodedata
from pathlib import Path

import plait

PROSE = """\
The ferry left at 6:40, as it had every morning since 1987, and nobody on the quay looked up.
"You'll miss it," said Zoë. "I won't," he answered; but he'd already put down his coffee.
Across the water (about 3.5 km) the town's roofs were turning from grey to red, one by one.
Tickets cost €12.50, or £11 if you DON'T mind the rate: see www.example.org/fares?day=mon.
Wer zu spät kommt, muss über die Brücke gehen. C'était déjà l'été, à peu près.

  1. Check the timetable -- twice.
  2. Bring a well-worn coat… it is colder than you think!
"""
# Of a file that only grows, so that a seed always gives the same texts.
CODE = (Path(__file__).parents[1] / "api" / "tensor_api_test.cpp").read_text("utf-8")
LINES = 20 * PROSE.splitlines(True) + CODE.splitlines(True)[:300]

# The much-used parts of Unicode.
BLOCKS = [
    (0x00, 0x7F),
    (0x20, 0x7E),
    (0x80, 0x24F),
    (0x300, 0x36F),
    (0x370, 0x6FF),
    (0x900, 0xBFF),
    (0x1100, 0x11FF),
    (0x1E00, 0x206F),
    (0x2100, 0x26FF),
    (0x3000, 0x33FF),
    (0x4E00, 0x9FFF),
    (0xAC00, 0xD7A3),
    (0xF900, 0xFFFF),
    (0x1D400, 0x1D7FF),
    (0x1F1E6, 0x1F64F),
]
SNIPPETS = [
    *[" ", " ", "  ", "   ", "\n", "\n\n", "\r\n", "\t", " \n ", "\xa0", "\x85", "\u180e", "\0"],
    *["'s", "'LL", " n't", " do not", " .", "1234567", "aaaaaaa", "....", "▁", "##", "</w>", "İ"],
    *["e\u0302\u0301", "가\u11a7", "👩\u200d👩\u200d👧", "<0x41>", "\ufffd", "the", " the", "Ġ"],
]


def random_character(rng, anywhere):
    while True:
        first, last = (0, 0x2FFFF) if anywhere else rng.choice(BLOCKS)
        character = chr(rng.randint(first, last))
        # What is unassigned here may be a letter to the package, and not yet to PCRE2.
        if unicodedata.category(character) not in ("Cs", "Cn"):
            return character


def random_texts(count, tokens=(), anywhere=False, seed=0):
    """Prose, source code, odd characters and `tokens`, mixed."""
    rng = random.Random(seed)
    makers = [
        lambda: random_character(rng, False),
        lambda: random_character(rng, anywhere),
        lambda: rng.choice(SNIPPETS),
        lambda: rng.choice(SNIPPETS),
        lambda: rng.choice(LINES)[: rng.randrange(60)],
        lambda: rng.choice([*tokens, "x"]),
    ]
    return ["".join(rng.choice(makers)() for _ in range(rng.randrange(12))) for _ in range(count)]


def streamed(tokenizer, ids, skip):
    stream = plait.models.DecodeStream(tokenizer, skip)
    return "".join(map(stream.step, ids)) + stream.finish()


def assert_same(ours, theirs, count, anywhere=False):
    theirs.no_padding()
    theirs.no_truncation()
    added = [token.content for token in theirs.get_added_tokens_decoder().values()]
    texts = [*random_texts(count, added, anywhere), "".join(LINES[:300]), "ab" * 3000 + "a" * 5000]
    rng = random.Random(1)
    assert ours.vocab_size == theirs.get_vocab_size()
    for text in texts:
        special = rng.random() < 0.5
        ids = theirs.encode(text, add_special_tokens=special).ids
        assert ours.encode(text, special) == ids, json.dumps(text[:200])
        noise = rng.choices(range(rng.choice([300, ours.vocab_size + 2])), k=6)
        for some in [ids, noise]:
            expected = theirs.decode(some, special)
            assert ours.decode(some, special) == streamed(ours, some, special) == expected, some

    for first, second in zip(texts[: count // 4], texts[count // 4 :], strict=False):
        special, limit = rng.random() < 0.7, rng.randrange(6, 80)
        theirs.enable_truncation(limit)
        pair = theirs.encode(first, second, add_special_tokens=special)
        assert ours.encode_pair(first, second, special, max_length=limit) == (
            pair.ids,
            pair.type_ids,
        )
        single = theirs.encode(first, add_special_tokens=special)
        assert ours.encode(first, special, max_length=limit) == single.ids
    theirs.no_truncation()
