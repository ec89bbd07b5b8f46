#!/usr/bin/env python3
"""Continues a text, or answers it, with a model from Hugging Face. plait-generate does the work.

Needs: pip install huggingface_hub tokenizers jinja2
"""

import argparse
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

try:
    from huggingface_hub import snapshot_download
    from huggingface_hub.errors import HFValidationError, RepositoryNotFoundError
    from jinja2.sandbox import ImmutableSandboxedEnvironment
    from tokenizers import Tokenizer
except ModuleNotFoundError as missing:
    sys.exit(f"plait-prompt: {missing}; run: pip install huggingface_hub tokenizers jinja2")

EXAMPLE = "HuggingFaceTB/SmolLM2-135M-Instruct"
FILES = ["*config.json", "tokenizer.json", "chat_template.jinja", "model*.safetensors*"]
# All but tab and newline: a model's text must not drive the terminal.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def model_folder(model: str) -> Path:
    if Path(model).is_dir():
        return Path(model)
    try:
        return Path(snapshot_download(model, allow_patterns=FILES))
    except HFValidationError:
        raise FileNotFoundError(
            f"there is no folder {model}; name a model's folder, or a model such as {EXAMPLE}"
        ) from None
    except RepositoryNotFoundError:
        raise FileNotFoundError(
            f"{model} is neither a folder nor a model that you may read on Hugging Face; check the"
            " name, or for a private or gated model run: hf auth login"
        ) from None


def settings(path: Path) -> dict[str, Any]:
    return dict(json.loads(path.read_bytes())) if path.exists() else {}


def load_tokenizer(path: Path) -> Any:
    tokenizer: Any = Tokenizer.from_str(
        json.dumps(settings(path) | {"truncation": None, "padding": None})
    )
    # From tokenizers 1.0 on, only a compiled one encodes.
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def as_chat(folder: Path, text: str) -> str | None:
    """The text as a user's turn, if the model has a template for one."""
    config = settings(folder / "tokenizer_config.json")
    file = folder / "chat_template.jinja"
    template = file.read_text(encoding="utf-8") if file.exists() else config.get("chat_template")
    if isinstance(template, list):
        template = next(entry["template"] for entry in template if entry["name"] == "default")
    if not template:
        return None
    tokens = {
        name: token["content"] if isinstance(token, dict) else token
        for name, token in config.items()
        if name.endswith("_token") and token
    }
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    return environment.from_string(template).render(
        messages=[{"role": "user", "content": text}], add_generation_prompt=True, **tokens
    )


def end_ids(folder: Path) -> list[int]:
    config = settings(folder / "config.json") | settings(folder / "generation_config.json")
    ids = config.get("eos_token_id")
    return [ids] if isinstance(ids, int) else list(ids or [])


def read_ids(stream: IO[bytes]) -> Iterator[int]:
    digits = b""
    while byte := stream.read(1):
        if byte.isdigit():
            digits += byte
        elif digits:
            yield int(digits)
            digits = b""


def new_text(tokenizer: Any, prompt: list[int], tokens: Iterator[int]) -> Iterator[str]:
    """A token's text can depend on those before it, and a character can span several."""
    ids = list(prompt)
    shown = len(tokenizer.decode(ids))
    for token in tokens:
        ids.append(token)
        piece = tokenizer.decode(ids).rstrip("\ufffd")[shown:]
        shown += len(piece)
        yield piece


def show(text: str) -> None:
    print(CONTROL_CHARACTERS.sub("", text), end="", flush=True)


def generate(options: argparse.Namespace) -> int:
    if not options.program.is_file():
        raise FileNotFoundError(f"there is no {options.program}; name it with --program")
    folder = model_folder(options.model)
    if not (folder / "tokenizer.json").exists():
        raise FileNotFoundError(f"{options.model} has no tokenizer.json")
    tokenizer = load_tokenizer(folder / "tokenizer.json")
    chat = None if options.raw else as_chat(folder, options.text)
    ids = tokenizer.encode(chat or options.text, add_special_tokens=chat is None).ids
    if not ids:
        raise ValueError("the text is empty")

    command = [str(options.program.absolute()), str(folder.absolute()), "--device", options.device]
    command += ["--ids", ",".join(map(str, ids)), "--max-new-tokens", str(options.max_new_tokens)]
    if ends := end_ids(folder):
        command += ["--stop-ids", ",".join(map(str, ends))]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout and process.stderr
        lead = "" if chat else options.text
        for piece in new_text(tokenizer, ids, read_ids(process.stdout)):
            show(lead + piece)
            lead = ""
        report = process.stderr.read().decode(errors="replace")
    if process.returncode < 0:
        raise ChildProcessError(f"plait-generate was ended by signal {-process.returncode}")
    if process.returncode == 0:
        show("\n")
    print(report, end="", file=sys.stderr)
    return process.returncode


def main() -> int:
    parser = argparse.ArgumentParser(
        "plait-prompt", description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("model", help=f"a name such as {EXAMPLE}, or a folder")
    parser.add_argument("text")
    parser.add_argument("--max-new-tokens", type=int, default=128, metavar="N")
    parser.add_argument("--device", default="cpu", help="cpu, cuda or cuda:N")
    parser.add_argument("--raw", action="store_true", help="leave out the model's chat template")
    beside = Path(__file__).resolve().with_name("plait-generate")
    parser.add_argument("--program", type=Path, default=beside, help="the path of plait-generate")
    options = parser.parse_args()
    try:
        return generate(options)
    except KeyboardInterrupt:
        return 130
    except Exception as error:  # the tokenizer raises no narrower class
        sys.exit(f"plait-prompt: {CONTROL_CHARACTERS.sub('', ' '.join(str(error).split()))}")


if __name__ == "__main__":
    sys.exit(main())
