"""tools/examples/search_shards.py, with gloo on loopback."""

import os
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import plait
import pytest

EXAMPLE = Path(__file__).parents[2] / "tools/examples/search_shards.py"


def test_three_ranks_find_what_numpy_does(tmp_path):
    random = np.random.default_rng(0)
    # The shares are 6, 7 and 7 rows, so the first has fewer than are asked for.
    vectors = random.standard_normal((20, 16), np.float32)
    queries = random.standard_normal((16, 9), np.float32).T
    np.save(tmp_path / "vectors.npy", vectors)
    np.save(tmp_path / "queries0.npy", queries)
    # A file brings the ranks together, since the TCP store would listen on every address.
    options = ["-k", "7", "--init-method", (tmp_path / "store").as_uri()]
    ranks = [
        subprocess.Popen(
            [sys.executable, EXAMPLE, "vectors.npy", f"queries{rank}.npy", *options],
            cwd=tmp_path,
            env=os.environ | {"RANK": str(rank), "WORLD_SIZE": "3", "GLOO_SOCKET_IFNAME": "lo"},
            stdout=subprocess.PIPE,
            text=True,
        )
        for rank in range(3)
    ]
    try:
        printed = [rank.communicate(timeout=300)[0] for rank in ranks]
    finally:
        for rank in ranks:
            rank.kill()
    assert [rank.returncode for rank in ranks] == [0, 0, 0]
    expected = np.argsort(-queries.astype(float) @ vectors.T)[:, :7]
    assert printed == ["".join(" ".join(map(str, rows)) + "\n" for rows in expected), "", ""]


def test_only_memory_that_a_collective_may_fill_is_shared():
    shared = runpy.run_path(str(EXAMPLE))["shared"]
    x = plait.zeros(2, 3)
    assert shared(x).data_ptr() == x.data_ptr()
    for view in (x.as_read_only(), x.T, x[:, ::-1]):
        with pytest.raises(ValueError, match="contiguous tensor that may be written"):
            shared(view)
