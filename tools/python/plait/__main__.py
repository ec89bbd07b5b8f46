"""The plait command, as pip installs it, and as `python -m plait`."""

import os
import signal
import sys
import sysconfig

from plait import _core


def main() -> int:
    run = getattr(_core, "_run_command", None)
    if run is None:
        sys.exit("plait: this package was built without PLAIT_BUILD_TOOLS, so it has no command")
    # Python replaces both at start-up, and would see Ctrl-C only once the command has ended.
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    # pip puts hf there, and the environment need not have been activated.
    os.environ["PATH"] = os.pathsep.join([*os.get_exec_path(), sysconfig.get_path("scripts")])
    status: int = run([os.fsencode(word) for word in sys.argv])
    return status


if __name__ == "__main__":
    sys.exit(main())
