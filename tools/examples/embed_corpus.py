#!/usr/bin/env python3
"""Embeds each line of a text file on a Ray cluster, and saves the vectors in order as a .npy file.

It needs: pip install 'ray[data]'. Every node needs plait, and the model at the same path. The
corpus and the output are only on the machine that runs this.
"""

# mypy: disable-error-code="import-not-found, import-untyped"

import argparse
import itertools
import os
import signal
import sys
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import plait
import pyarrow
import ray
from plait.models import Embedder

Batch = dict[str, Any]


class Embed:
    """An actor. The model reaches it as a path, and is loaded and checked on its node."""

    def __init__(self, model: Embedder, threads: int) -> None:
        # Ray counts an actor's CPUs, but does not hold it to them.
        plait.set_num_threads(threads)
        self.model = model

    def __call__(self, batch: Batch) -> Batch:
        return {"row": batch["row"], "vector": self.model.embed(batch["text"]).numpy()}


def lines_of(corpus: Path) -> Iterator[str]:
    with corpus.open("rb") as file:
        for number, line in enumerate(file, 1):
            try:
                yield line.decode("utf-8-sig").removesuffix("\n").removesuffix("\r")
            except UnicodeDecodeError:
                raise ValueError(f"line {number} of {corpus} is not UTF-8") from None


def embedded(
    model: Embedder, blocks: list[Any], threads: int, actors: int | None
) -> Iterator[Batch]:
    """As they are done. Keeping them in order would make all wait for one that is slow or lost."""
    if not blocks:
        return
    nodes = [node["Resources"] for node in ray.nodes() if node["Alive"]]
    actors = actors or sum(int(node.get("CPU", 0)) // threads for node in nodes)
    if actors == 0:
        raise ValueError(f"no node has {threads} CPUs; lower --threads, or wait with --actors")
    # Ray restarts an actor that dies, and gives its blocks out again.
    dataset = ray.data.from_arrow_refs(blocks).map_batches(
        Embed,
        fn_constructor_args=(model, threads),
        batch_size=None,
        num_cpus=threads,
        compute=ray.data.ActorPoolStrategy(size=min(actors, len(blocks))),
    )
    yield from dataset.iter_batches(batch_size=None)


def save_whole(output: Path, shape: tuple[int, int], batches: Iterable[Batch]) -> None:
    partial = output.with_name(f".{output.name}.{uuid.uuid4().hex}")
    try:
        with partial.open("xb") as file:
            header = {"descr": "<f4", "fortran_order": False, "shape": shape}
            np.lib.format.write_array_header_1_0(file, header)
            start, is_written = file.tell(), np.zeros(shape[0], bool)
            for batch in batches:
                for row, vector in zip(batch["row"], batch["vector"], strict=True):
                    file.seek(start + row * vector.nbytes)
                    file.write(vector.tobytes())
                is_written[batch["row"]] = True
            if not is_written.all():
                raise ValueError(f"the cluster gave no vector for line {is_written.argmin() + 1}")
            file.flush()
            os.fsync(file.fileno())
        partial.replace(output)
    finally:
        partial.unlink(missing_ok=True)


def embed_corpus(
    model: Embedder, corpus: Path, output: Path, batch: int, threads: int, actors: int | None = None
) -> None:
    # The object store holds the corpus, and spills to disk what does not fit.
    lines, blocks, count = lines_of(corpus), [], 0
    while texts := list(itertools.islice(lines, batch)):
        blocks.append(ray.put(pyarrow.table({"row": count + np.arange(len(texts)), "text": texts})))
        count += len(texts)
    save_whole(output, (count, model.dimension), embedded(model, blocks, threads, actors))


def positive(text: str) -> int:
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", type=Path, help="a model's folder")
    parser.add_argument("corpus", type=Path, help="UTF-8, with a text on each line")
    parser.add_argument("output", type=Path, help="gets float32 [lines, dimension]")
    parser.add_argument("--address", default="auto", help="the cluster's; `local` starts one here")
    parser.add_argument("--threads", type=positive, default=1, help="the CPUs of each actor")
    parser.add_argument("--actors", type=positive, help="as many as fit the cluster, if not given")
    parser.add_argument("--batch", type=positive, default=1024, help="the lines in a piece of work")
    parser.add_argument("--weights", help="such as q8_0, to quantize the model")
    given = parser.parse_args()
    if given.output.is_dir() or not given.output.parent.is_dir():
        parser.error(f"{given.output} must be a file in a folder that exists")
    try:
        model = Embedder.load(given.model, weights=given.weights)
        ray.init(given.address)
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `finally` runs
        embed_corpus(model, given.corpus, given.output, given.batch, given.threads, given.actors)
    except (plait.Error, OSError, ValueError) as error:
        sys.exit(f"{parser.prog}: {error}")


if __name__ == "__main__":
    main()
