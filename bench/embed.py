"""Times plait, sentence-transformers and ONNX Runtime from texts to vectors, and prints the ratio.

The texts are sentences of the manual, of mixed length. Each peer gets them sorted by length, at the
batch size that is its best on a sample. A time is the best of the rounds, taken in turns, and the
vectors are compared first.
"""

import argparse
import random
import re
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import onnxruntime
import plait
import torch
from huggingface_hub import hf_hub_download, snapshot_download
from numpy.typing import NDArray
from plait.models import Embedder
from sentence_transformers import SentenceTransformer
from tokenizers import Tokenizer

ROOT = Path(__file__).parents[1]
MODEL = "sentence-transformers/all-MiniLM-L6-v2"
GRAPH = "Xenova/all-MiniLM-L6-v2"
BATCH_SIZES = [4, 8, 16, 32, 64]

Vectors = NDArray[np.float32]


def sentences(count: int) -> list[str]:
    pages = "\n".join(path.read_text("utf-8") for path in sorted(ROOT.glob("docs/*.md")))
    prose = re.sub(r"```.*?```|^[|#][^\n]*|`", "", pages, flags=re.DOTALL | re.MULTILINE)
    found = re.split(r"(?<=\.) (?=[A-Z])", " ".join(prose.split()))
    return random.Random(0).choices(found, k=count)


class Graph:
    """The model in ONNX Runtime, with its mean and its scaling done in NumPy."""

    def __init__(self, folder: str, threads: int, max_length: int) -> None:
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = threads
        path = hf_hub_download(GRAPH, "onnx/model.onnx")
        self.session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])
        self.tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(max_length)

    def embed(self, texts: list[str], batch_size: int) -> Vectors:
        lists = [encoding.ids for encoding in self.tokenizer.encode_batch_fast(texts)]
        order = np.argsort([-len(ids) for ids in lists])
        sums = []
        for first in range(0, len(texts), batch_size):
            batch = [lists[i] for i in order[first : first + batch_size]]
            ids, mask, types = np.zeros((3, len(batch), len(batch[0])), np.int64)
            for row, each in enumerate(batch):
                ids[row, : len(each)], mask[row, : len(each)] = each, 1
            inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
            states = self.session.run(None, inputs)[0]
            sums.append((mask[:, None].astype(np.float32) @ states)[:, 0])
        vectors: Vectors = np.concatenate(sums)[np.argsort(order)]
        vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
        return vectors


def seconds(work: Callable[[], object]) -> float:
    time.sleep(0.1)  # until the threads of the one before have stopped spinning
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def measure(texts: list[str], threads: int, rounds: int, batch_sizes: list[int]) -> list[str]:
    plait.set_num_threads(threads)
    torch.set_num_threads(threads)
    folder = snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"])
    ours = Embedder.load(folder)
    theirs = SentenceTransformer(folder, device="cpu")
    graph = Graph(folder, threads, ours.max_length)
    peers: list[Callable[..., Vectors]] = [theirs.encode, graph.embed]

    # Neighbours in length, so that the sample is padded as little as the whole is.
    by_length = sorted(texts, key=lambda text: len(graph.tokenizer.encode(text).ids))
    sample = by_length[len(texts) // 2 :][:128]
    sizes = []
    for peer in peers:
        vectors = peer(sample, batch_size=32)
        np.testing.assert_allclose(np.from_dlpack(ours.embed(sample)), vectors, rtol=0, atol=1e-4)
        timed = {size: seconds(partial(peer, sample, batch_size=size)) for size in batch_sizes}
        sizes.append(min(timed, key=timed.__getitem__))

    works: list[Callable[[], object]] = [partial(ours.embed, texts)]
    works += [partial(peer, texts, batch_size=n) for peer, n in zip(peers, sizes, strict=True)]
    mine, *others = np.min([[seconds(work) for work in works] for _ in range(rounds)], axis=0)
    cells = [f"{len(texts) / t:.0f}, in batches of {n}" for t, n in zip(others, sizes, strict=True)]
    return [str(threads), f"{len(texts) / mine:.0f}", *cells, f"{min(others) / mine:.2f}x"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--texts", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=BATCH_SIZES)
    arguments = parser.parse_args()
    print("| Threads | plait, texts a second | sentence-transformers | ONNX Runtime | Ratio |")
    print("|---" * 5 + "|")
    for count in arguments.threads:
        row = measure(sentences(arguments.texts), count, arguments.rounds, arguments.batch_sizes)
        print("|", " | ".join(row), "|", flush=True)
