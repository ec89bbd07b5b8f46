"""The package's plait command behaves as the program does, although Python has started first."""

import os
import signal
import subprocess
import sys
import venv
from pathlib import Path

import plait
import pytest

COMMAND = [sys.executable, "-m", "plait"]


def test_it_gives_the_commands_output_and_status():
    done = subprocess.run([*COMMAND, "--version"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, f"plait {plait.version()}\n")
    done = subprocess.run([*COMMAND, "frobnicate"], capture_output=True, text=True)
    assert done.returncode == 2 and '"frobnicate" is not a command' in done.stderr


def test_a_path_need_not_be_utf8(tmp_path):
    plait.save({"kept": plait.ones(2)}, tmp_path / "a.safetensors")
    path = os.fsencode(tmp_path) + b"/caf\xe9.safetensors"
    os.rename(tmp_path / "a.safetensors", path)
    assert b"kept" in subprocess.run([*COMMAND, "inspect", path], capture_output=True).stdout


def test_output_into_a_closed_pipe_ends_it_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run([*COMMAND, "--help"], stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert (done.returncode, done.stderr) == (-signal.SIGPIPE, b"")


@pytest.fixture
def environment(tmp_path):
    """The programs of a new Python environment."""
    venv.create(tmp_path / "environment", symlinks=True)
    return tmp_path / "environment" / "bin"


def fetch(environment, hf=None):
    """Asks for a model by name, in an environment that is not activated."""
    if hf:
        (environment / "hf").write_text(f"#!/bin/sh\n{hf}\n")
        (environment / "hf").chmod(0o755)
    return subprocess.run(
        [environment / "python", "-m", "plait", "generate", "owner/model", "text"],
        env={"PATH": "/none", "PYTHONPATH": str(Path(plait.__file__).parents[1])},
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        capture_output=True,
        text=True,
    )


def test_hf_is_found_where_pip_puts_it(environment):
    assert "pip install huggingface_hub" in fetch(environment).stderr
    assert "asked to download owner/model" in fetch(environment, 'echo "asked to $*" >&2').stderr


def test_ctrl_c_ends_it_at_once(environment):
    done = fetch(environment, "kill -INT $PPID")
    assert (done.returncode, done.stderr) == (-signal.SIGINT, "")
