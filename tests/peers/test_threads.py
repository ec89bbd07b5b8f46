"""plait in a process that PyTorch's OpenMP runtime has been at first."""

import os
import subprocess
import sys

import pytest


def threads(first: str, **settings: str) -> int:
    environment = {name: value for name, value in os.environ.items() if name != "PLAIT_NUM_THREADS"}
    code = f"{first}\nimport plait\nprint(plait.num_threads())"
    return int(subprocess.check_output([sys.executable, "-c", code], env=environment | settings))


def test_a_main_thread_that_openmp_pinned_still_gets_the_cpus_of_the_process() -> None:
    usual = threads("")
    if usual < 2:
        pytest.skip("it needs two CPUs")
    pinned = "import os, torch; torch.ones(2**20).sum(); assert len(os.sched_getaffinity(0)) == 1"
    assert threads(pinned, OMP_PROC_BIND="true", OMP_PLACES="threads") == usual
