#!/usr/bin/env python3
"""Finds the vectors with the largest dot product for each query, with a share of them on each rank.

plait computes, and torch.distributed moves the bytes. Start it with torchrun, or on each machine
with RANK and WORLD_SIZE set. Rank 0 reads the queries, and prints the best rows for each.
"""

import argparse
import os
from pathlib import Path
from typing import Any

import plait
import torch
import torch.distributed as dist


def shared(tensor: plait.Tensor) -> Any:
    """The same memory, so what a collective receives lands in the plait tensor."""
    # PyTorch has no read-only tensors, and gloo takes the elements to lie in order with no gaps.
    if tensor.is_read_only() or not tensor.is_contiguous():
        raise ValueError("a collective needs a contiguous tensor that may be written; copy it")
    return torch.from_dlpack(tensor)


def broadcast(matrix: plait.Tensor | None) -> plait.Tensor:
    """Rank 0's float32 matrix, on every rank."""
    sizes = plait.from_values([0, 0] if matrix is None else matrix.shape)
    dist.broadcast(shared(sizes), src=0)
    result = plait.empty(sizes.tolist())
    if matrix is not None:
        result.copy_(matrix)
    dist.broadcast(shared(result), src=0)
    return result


def gather(tensor: plait.Tensor) -> plait.Tensor:
    """Each rank's matrix, side by side."""
    parts = plait.empty(dist.get_world_size(), *tensor.shape, dtype=tensor.dtype)
    dist.all_gather([shared(part) for part in parts], shared(tensor.contiguous()))
    return plait.cat(list(parts), 1)


def search(vectors: plait.Tensor, queries: plait.Tensor, k: int) -> plait.Tensor:
    rank, ranks, count = dist.get_rank(), dist.get_world_size(), len(vectors)
    first, last = count * rank // ranks, count * (rank + 1) // ranks
    k = min(k, count)
    scores, rows = plait.topk(queries @ vectors[first:last].T, min(k, last - first))
    # Every rank sends k columns, even if its share is smaller.
    padding = (len(queries), k - scores.size(1))
    scores = gather(plait.cat([scores, plait.full(padding, -float("inf"))], 1))
    rows = gather(plait.cat([rows + first, plait.full(padding, -1, dtype="int64")], 1))
    return plait.gather(rows, 1, plait.topk(scores, k)[1])


def load_matrix(path: Path) -> plait.Tensor:
    matrix = plait.load(path)
    if not isinstance(matrix, plait.Tensor) or matrix.ndim != 2:
        raise SystemExit(f"{path} must be a .npy file of a matrix")
    return matrix


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("vectors", type=Path, help=".npy [n, D]; a rank reads only its own rows")
    parser.add_argument("queries", type=Path, help=".npy [q, D]")
    parser.add_argument("-k", type=int, default=5, help="how many rows to find for each query")
    parser.add_argument("--init-method", default="env://", help="how the ranks find each other")
    given = parser.parse_args()
    if not {"RANK", "WORLD_SIZE"} <= os.environ.keys():
        parser.error("start it with torchrun, or set RANK and WORLD_SIZE")
    rank, ranks = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])
    vectors = load_matrix(given.vectors)
    dist.init_process_group("gloo", given.init_method, rank=rank, world_size=ranks)
    queries = broadcast(load_matrix(given.queries) if rank == 0 else None)
    best = search(vectors, queries, given.k)
    if rank == 0:
        for rows in best.tolist():
            print(*rows)
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
