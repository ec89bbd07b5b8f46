"""write_stubs.py FOLDER MODULE...: generates the type stubs of the package built in FOLDER."""

import re
import subprocess
import sys
from pathlib import Path

# What the bindings cannot tell nanobind's generator, as (pattern, replacement).
AMENDMENTS = [
    (r"\*(sizes|dims)\b", r"*\1: plait.typing.DimsLike"),
    (r"os\.PathLike", "os.PathLike[str]"),
    (r"(class Error\(.*\n.*\n)", r"\1\n    code: ErrorCode\n"),
    (r"(class ParseError\(.*\n.*\n)", r"\1\n    kind: ParseErrorKind\n    found: str\n"),
    (r"def __hash__\(self, /\):", "def __hash__(self) -> int:"),
    (r"class _Memory:\n(    .*\n|\n)*", ""),
]


def write_stub(package: Path, module: str) -> None:
    stub = package / f"{module}.pyi"
    # To the generator, a name such as `copy_` is private.
    generator = [sys.executable, "-B", "-m", "nanobind.stubgen", "--quiet", "--include-private"]
    options = ["--import", str(package.parent), "--module", f"plait.{module}", "-o", str(stub)]
    subprocess.run(generator + options, check=True)
    text = stub.read_text(encoding="utf-8")
    for pattern, replacement in AMENDMENTS:
        text = re.sub(pattern, replacement, text)
    stub.write_text(text, encoding="utf-8")


if __name__ == "__main__":
    for name in sys.argv[2:]:
        write_stub(Path(sys.argv[1]), name)
