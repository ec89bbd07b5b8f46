"""Times plait's tokenizers and the tokenizers package on one thread, and prints the ratios.

A time is the best of the rounds, taken in turns, and includes making Python's list of ids. The ids
are compared before anything is timed.
"""

import argparse
import os
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import tokenizers
from huggingface_hub import snapshot_download
from plait.models import Tokenizer

ROUNDS = 5
ROOT = Path(__file__).parents[1]
MODELS = [
    "openai-community/gpt2",
    "HuggingFaceTB/SmolLM2-135M-Instruct",
    "google-bert/bert-base-uncased",
    "FacebookAI/roberta-base",
    "sentence-transformers/all-mpnet-base-v2",
    "google-t5/t5-small",
    "FacebookAI/xlm-roberta-base",
]


def best_times(*works: Callable[[], object], rounds: int = ROUNDS) -> list[float]:
    best = [float("inf")] * len(works)
    for _ in range(rounds):
        for index, work in enumerate(works):
            start = time.process_time()
            work()
            best[index] = min(best[index], time.process_time() - start)
    return best


def read_all(pattern: str) -> str:
    return "".join(path.read_text("utf-8") for path in sorted(ROOT.glob(pattern)))[:200_000]


def compare(ours: Tokenizer, theirs: tokenizers.Tokenizer, texts: list[str]) -> str:
    def encode_ours() -> list[list[int]]:
        return [ours.encode(text) for text in texts]

    def encode_theirs() -> list[list[int]]:  # its quickest call, which keeps no offsets
        return [encoding.ids for encoding in theirs.encode_batch_fast(texts)]

    assert encode_ours() == encode_theirs()
    our_time, their_time = best_times(encode_ours, encode_theirs)
    megabytes = sum(len(text.encode()) for text in texts) / 1e6
    return f"{megabytes / our_time:.0f} MB/s, {their_time / our_time:.1f}x"


def measure(model: str) -> list[str]:
    files = ["config.json", "tokenizer*.json", "special_tokens_map.json"]
    folder = model if Path(model).exists() else snapshot_download(model, allow_patterns=files)
    load_ours = partial(Tokenizer.load, folder)
    load_theirs = partial(tokenizers.Tokenizer.from_file, f"{folder}/tokenizer.json")
    our_load, their_load = best_times(load_ours, load_theirs, rounds=2)
    ours, theirs = load_ours(), load_theirs()
    theirs.no_padding()
    theirs.no_truncation()

    prose, code = read_all("docs/*.md"), read_all("core/src/**/*.cpp")
    word = "".join(filter(str.islower, prose)).encode("ascii", "ignore").decode() * 100
    words = [partial(ours.encode, word[:size]) for size in [1_000_000, 10_000_000]]
    short, long = best_times(*words, rounds=2)
    return [
        Path(model).name,
        *[compare(ours, theirs, texts) for texts in [[prose], [code], prose.splitlines()]],
        f"{short:.2f} s, {long:.2f} s",
        f"{our_load * 1e3:.0f} ms, {their_load / our_load:.1f}x",
    ]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("models", nargs="*", default=MODELS, help="folders, or names on the hub")
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    print("| Tokenizer | Prose | Code | Line by line | A word of 1 MB, 10 MB | Loading |")
    print("|---" * 6 + "|")
    for name in parser.parse_args().models:
        print("|", " | ".join(measure(name)), "|", flush=True)
