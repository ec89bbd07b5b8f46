#!/usr/bin/env python3
"""Continues a text, or answers it, with a model from Hugging Face: a front for `plait generate`.

To fetch a model by name, it needs: pip install huggingface_hub
"""

import argparse
import os
import signal
import sys
from pathlib import Path

EXAMPLE = "HuggingFaceTB/SmolLM2-135M-Instruct"


def main() -> None:
    parser = argparse.ArgumentParser(
        "plait-prompt", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help=f"a name such as {EXAMPLE}, or a folder")
    parser.add_argument("text")
    parser.add_argument("--max-new-tokens", type=int, default=128, metavar="N")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--raw", action="store_true", help="leave out the model's chat template")
    beside = Path(__file__).resolve().with_name("plait-generate")
    parser.add_argument(
        "--program", type=Path, default=beside, help="the path of plait-generate, beside plait"
    )
    options = parser.parse_args()
    plait = options.program.absolute().with_name("plait")
    if not plait.is_file():
        sys.exit(f"plait-prompt: there is no {plait}; name a program beside it with --program")

    command = ["plait", "generate", "--echo", *["--raw"] * options.raw, "--device", options.device]
    command += ["--max-new-tokens", str(options.max_new_tokens), "--", options.model, options.text]
    os.environ["PATH"] += os.pathsep + str(Path(sys.executable).parent)  # where pip puts hf
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # Python ignores it, and that is inherited
    if options.text == "-":  # which is a text here, but to plait means standard input
        reading, writing = os.pipe()
        os.write(writing, b"-")
        os.close(writing)
        os.dup2(reading, 0)
    os.execv(plait, command)


if __name__ == "__main__":
    main()
