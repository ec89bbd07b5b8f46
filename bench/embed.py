"""Times plait, sentence-transformers and ONNX Runtime from texts to vectors, and prints the ratio.

The texts are sentences of the manual, of mixed length. Each peer gets them sorted by length, at
each batch size, and the ratio is to the best of all. A figure is texts a second in the best of the
rounds, which are taken in turns. Some of the vectors are compared first.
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
BATCH_SIZES = [4, 8, 32]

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

    for peer in peers:
        vectors = peer(texts[:32], batch_size=32)
        np.testing.assert_allclose(np.from_dlpack(ours.embed(texts[:32])), vectors, atol=1e-4)

    works: list[Callable[[], object]] = [partial(ours.embed, texts)]
    works += [partial(peer, texts, batch_size=size) for size in batch_sizes for peer in peers]
    rates = len(texts) / np.min([[seconds(work) for work in works] for _ in range(rounds)], axis=0)
    by_peer = rates[1:].reshape(len(batch_sizes), len(peers)).T
    cells = [" / ".join(f"{rate:.0f}" for rate in row) for row in by_peer]
    return [str(threads), f"{rates[0]:.0f}", *cells, f"{rates[0] / by_peer.max():.2f}x"]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, nargs="+", default=[1, 2])
    parser.add_argument("--texts", type=int, default=1000)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--batch-sizes", type=int, nargs="+", default=BATCH_SIZES)
    arguments = parser.parse_args()
    print("| Threads | plait | sentence-transformers | ONNX Runtime | Ratio |")
    print("|---" * 5 + "|")
    for count in arguments.threads:
        row = measure(sentences(arguments.texts), count, arguments.rounds, arguments.batch_sizes)
        print("|", " | ".join(row), "|", flush=True)
