"""Models pickle by reference: a path, the options of `load`, and a checksum of each file.

Loading only notes how the files stand on this machine. The first pickle reads them, if they still
stand so. The receiver loads its own, reads them too, and compares. Nothing less than every byte
would do, since two tunings of a model may differ in one small tensor.
"""

import json
import re
import weakref
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from plait._core import Error, ErrorCode, io

# The files that the loaders look for. A copy may differ in any other, such as a README.
TOKENIZER_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "added_tokens.json",
    "vocab.txt",
    "chat_template.jinja",
    "additional_chat_templates/*.jinja",
    "config.json",
]
MODEL_FILES = [
    "config.json",
    "generation_config.json",
    "modules.json",
    "sentence_*_config.json",
    "config_sentence_transformers.json",
]
WEIGHTS, INDEX = "model.safetensors", "model.safetensors.index.json"

Stamp = tuple[int, ...] | None


def stamp(path: Path) -> Stamp:
    """Changes with the file, but means nothing on another machine."""
    try:
        status = path.stat()
    except (OSError, ValueError):
        return None
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def checksum(path: Path) -> int:
    value = 0
    with path.open("rb", buffering=0) as file:
        while piece := file.read(1 << 18):
            value = zlib.crc32(piece, value)
    return value


def quote(path: Path | str) -> str:
    return json.dumps(str(path), ensure_ascii=False)


def refusal(operation: str, text: str, code: ErrorCode = ErrorCode.Io) -> Error:
    error = Error(f"{operation}: {text}")
    error.code = code
    return error


def matching(folder: Path, patterns: list[str]) -> list[Path]:
    found = (folder.glob(name) if "*" in name else [folder / name] for name in patterns)
    return [file for files in found for file in files]


def step_folders(folder: Path) -> list[Path]:
    """Of a sentence-transformers model. The first holds the transformer and the tokenizer."""
    modules = folder / "modules.json"
    if not modules.is_file():
        return [folder]
    return [folder / step["path"] for step in json.loads(modules.read_bytes())]


def weight_files(folder: Path) -> list[Path]:
    if (folder / WEIGHTS).is_file() or not (folder / INDEX).is_file():
        return [folder / WEIGHTS]
    shards = set(json.loads((folder / INDEX).read_bytes())["weight_map"].values())
    return [folder / name for name in [INDEX, *shards]]


def parts(path: Path) -> list[Path]:
    """All those of a split GGUF file, of which `load` is given any one."""
    return io.GgufFile(path).parts() if re.search(r"-of-\d+\.gguf$", path.name) else [path]


def tokenizer_files(path: Path) -> list[Path]:
    if path.is_dir():
        return matching(path, TOKENIZER_FILES)
    with path.open("rb") as file:
        if file.read(4) == b"GGUF":
            return parts(path)[:1]
    return [path, *matching(path.parent, TOKENIZER_FILES[1:])]


def model_files(model: Any, path: Path, ids_only: bool) -> Iterator[Path]:
    if not path.is_dir():
        yield from parts(path)
        yield from (path.parent / name for name in getattr(model, "external_files", []))
        return
    yield from matching(path, MODEL_FILES)
    folders = [path] if type(model).__name__ == "LanguageModel" else step_folders(path)
    for folder in folders:
        yield from matching(folder, MODEL_FILES) + weight_files(folder)
    if not ids_only:
        yield from tokenizer_files(folders[0])


class Origin:
    def __init__(self, path: Path, options: dict[str, Any], files: list[Path]) -> None:
        self.path = path
        self.options = options
        self.folder = path if path.is_dir() else path.parent
        self.stamps = {file: stamp(file) for file in sorted(files) if file.is_file()}
        self.known: dict[str, int] | None = None
        self.tokenizer: Origin | None = None

    def checksums(self, operation: str) -> dict[str, int]:
        if self.known is None:
            self.check_unchanged(operation)
            known = {str(file.relative_to(self.folder)): checksum(file) for file in self.stamps}
            self.check_unchanged(operation)
            self.known = known
        return self.known

    def check_unchanged(self, operation: str) -> None:
        for file, then in self.stamps.items():
            if stamp(file) != then:
                text = f"{quote(file)} has changed since the model was loaded; load it again"
                raise refusal(operation, text)


ORIGINS: weakref.WeakKeyDictionary[Any, Origin] = weakref.WeakKeyDictionary()


def load(path: Path, options: dict[str, Any], read: Callable[[], Any]) -> Any:
    path = path.absolute()
    before = stamp(path)
    model = read()
    kind = type(model).__name__
    if kind == "Tokenizer":
        origin = Origin(path, options, tokenizer_files(path))
    else:
        ids_only = options.get("ids_only", True)  # a graph has no tokenizer
        origin = Origin(path, options, list(model_files(model, path, ids_only)))
        if not ids_only:
            body = path if kind == "LanguageModel" else step_folders(path)[0]
            origin.tokenizer = Origin(body, {}, tokenizer_files(body))
    # Files that were replaced meanwhile may not be the ones that were read.
    if stamp(path) != before:
        for each in filter(None, [origin, origin.tokenizer]):
            each.stamps[path] = before
    ORIGINS[model] = origin
    return model


def tokenizer_of(model: Any, tokenizer: Any) -> Any:
    if tokenizer is not None and (origin := ORIGINS[model].tokenizer):
        ORIGINS[tokenizer] = origin
    return tokenizer


def reduce(model: Any) -> tuple[Any, ...]:
    origin = ORIGINS.get(model)
    if origin is None:
        raise TypeError(
            "cannot pickle a model that was loaded from bytes, which it does not keep; "
            "send the bytes, or load it from a path"
        )
    return restore, (type(model), str(origin.path), origin.options, origin.checksums("pickle"))


def restore(kind: Any, path: str, options: dict[str, Any], sent: dict[str, int]) -> Any:
    """Pickles name this function, so it stays as it is."""
    subject = f"the {kind.__name__} was pickled as a reference to {quote(path)}"
    try:
        model = kind.load(path, **options)
    except Error as error:
        text = f"{subject}, which this machine cannot load: {error}"
        raise refusal("unpickle", text, error.code) from None
    found = ORIGINS[model].checksums("unpickle")
    for name in sorted(sent.keys() | found.keys()):
        if name not in found:
            cause = "is missing"
        elif name not in sent:
            cause = "is present, and the sender had none"
        elif found[name] != sent[name]:
            cause = "is not the same as the sender's"
        else:
            continue
        raise refusal("unpickle", f"{subject}, but on this machine {quote(name)} {cause}")
    return model
