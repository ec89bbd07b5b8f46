"""api.txt lists the released names and parameters. Later changes may only add to it.

To list today's, run this file: python tests/python/test_api.py
"""

import ast
from pathlib import Path

import plait

SUBMODULES = ["cu", "functional", "io", "models", "nn", "onnx"]
STUBS = {"_core": "plait"} | {name: f"plait.{name}" for name in SUBMODULES}


def declarations(scope, body):
    for node in body:
        if isinstance(node, ast.ClassDef):
            bases = ", ".join(ast.unparse(base) for base in node.bases)
            yield f"class {scope}.{node.name}({bases})"
            yield from declarations(f"{scope}.{node.name}", node.body)
        elif isinstance(node, ast.FunctionDef):
            if "property" in map(ast.unparse, node.decorator_list):
                yield f"{scope}.{node.name}"
                continue
            for part in ast.walk(node.args):
                if isinstance(part, ast.arg):
                    part.annotation = None
            yield f"{scope}.{node.name}({ast.unparse(node.args)})"
        elif isinstance(node, ast.AnnAssign):
            yield f"{scope}.{node.target.id}"
        elif isinstance(node, ast.Assign):
            yield f"{scope}.{node.targets[0].id} = {ast.unparse(node.value)}"


def current_api():
    """From the stubs, which are generated from the bindings."""
    for stub, module in STUBS.items():
        text = Path(plait.__file__).with_name(f"{stub}.pyi").read_text(encoding="utf-8")
        yield from declarations(module, ast.parse(text).body)


def parts(line):
    """The name with the positional parameters, and the keyword-only ones."""
    halves = line.removesuffix(")").replace("(", ", ", 1).partition(", *, ")[::2]
    return [[part for part in half.split(", ") if part] for half in halves]


def extends(current, released):
    """Whether it is the same, but for more parameters at the end of either kind, with defaults."""
    return current.endswith(")") == released.endswith(")") and all(
        now[: len(then)] == then and all("=" in added for added in now[len(then) :])
        for now, then in zip(parts(current), parts(released), strict=True)
    )


def test_every_released_name_and_parameter_is_still_there():
    current = list(current_api())
    released = Path(__file__).with_name("api.txt").read_text(encoding="utf-8").splitlines()
    assert [old for old in released if not any(extends(new, old) for new in current)] == []
    assert plait.bool == plait.ScalarType.Bool and plait.__version__ == plait.version()


def test_only_additions_count_as_compatible():
    assert extends("f(a, b=1, *, c=2, d=3)", "f(a, *, c=2)")
    for changed in ["f(a, b, *, c=2)", "f(ab=1, *, c=2)", "f(a, *, c=3)", "f(a)", "g(a, *, c=2)"]:
        assert not extends(changed, "f(a, *, c=2)")


if __name__ == "__main__":
    print(*current_api(), sep="\n")
