import signal

import pytest


@pytest.fixture
def interrupt_soon():
    """Not by SIGINT itself, which a job in the background ignores."""
    previous = signal.signal(signal.SIGALRM, signal.default_int_handler)
    yield lambda: signal.setitimer(signal.ITIMER_REAL, 0.05)
    signal.setitimer(signal.ITIMER_REAL, 0)
    signal.signal(signal.SIGALRM, previous)
