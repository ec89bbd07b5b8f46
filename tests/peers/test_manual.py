"""Runs the manual's Python blocks, a page at a time, and checks the output that it shows."""

import re
from pathlib import Path

import pytest
import torch
from torchvision.transforms import v2

ROOT = Path(__file__).parents[2]
BLOCK = re.compile(r"^```([^\n]*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
PAGES = [
    page
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
    if "\n```python\n" in page.read_text(encoding="utf-8")
]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_page_runs_and_prints_what_it_shows(page, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    text = page.read_text(encoding="utf-8")
    names = {}
    language = None
    for block in BLOCK.finditer(text):
        words, body = block.groups()
        if words != "output":
            language = words
        if words == "python":
            lines_above = "\n" * text.count("\n", 0, block.start(2))
            exec(compile(lines_above + body, page, "exec"), names)
        elif language == "python":
            assert capsys.readouterr().out == body
    assert capsys.readouterr().out == "", "the page does not show this output"


def test_the_image_example_expects_torchvisions_values():
    ramp = torch.arange(301 * 413 * 3)
    image = (ramp * ramp % 251).view(301, 413, 3).permute(2, 0, 1) / 255
    normalize = v2.Normalize([0.485, 0.456, 0.406], [0.229, 0.224, 0.225])
    expected = v2.Compose([v2.Resize(256), v2.CenterCrop(224), normalize])(image)[:, 100, 57]
    page = (ROOT / "docs/functional.md").read_text(encoding="utf-8")
    shown = re.search(r"allclose\(plait::from_values<float>\(\{(.*?)\}", page)[1].split(",")
    assert list(map(float, shown)) == pytest.approx(expected.tolist(), abs=1e-5)
