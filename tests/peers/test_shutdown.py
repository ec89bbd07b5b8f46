"""Python exits cleanly wherever in plait a daemon thread is when it next asks for the GIL."""

import subprocess
import sys

import pytest

PROGRAM = """
import sys, threading, time
import numpy, plait

x = plait.zeros(1 << 16)
inside = threading.Event()

def stay(*ignored):
    while True:
        inside.set()
        time.sleep(0)

class Slow:
    __dlpack__ = __fspath__ = stay

class Watched(numpy.ndarray):
    __del__ = stay

def loop():
    while True:
        {work}
        inside.set()

class Linger:  # gives the thread its turn, once shutdown has begun
    def __del__(self, sleep=time.sleep):
        sleep(0.1)

sys.modules["linger"] = Linger()
threading.Thread(target=loop, daemon=True).start()
inside.wait()
"""

PLACES = {
    "released work": "x.clone()",
    "a released function": "plait.cpu_allocator().trim()",
    "a producer's Python code": "plait.from_dlpack(Slow())",
    "an argument's conversion": "plait.load(Slow())",
    "a producer's deleter": "plait.from_dlpack(numpy.ones(2).view(Watched))",
}


@pytest.mark.parametrize("place", PLACES)
def test_a_daemon_thread_does_not_spoil_the_exit(place):
    command = [sys.executable, "-c", PROGRAM.format(work=PLACES[place])]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
