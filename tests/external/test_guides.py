"""Follows each guide from an empty folder, and holds what it prints against the page."""

from pathlib import Path

import pytest

from harness.guide import BLOCK, Terminal, shows, steps_of
from harness.process import REPOSITORY
from harness.providers import Mock

DOCS = REPOSITORY / "docs"
GUIDES = sorted(page for page in (DOCS / "guides").glob("*.md") if page.name != "README.md")


@pytest.mark.parametrize("page", GUIDES, ids=lambda page: page.stem)
def test_guide(page: Path, mock: Mock, tmp_path: Path) -> None:
    steps = list(steps_of(page.read_text()))
    assert any(step.shown for step in steps)
    with Terminal(tmp_path, mock.base_url) as terminal:
        for step in steps:
            printed = terminal.follow(step)
            if step.shown is not None:
                assert shows(step.shown, printed, step.varies), f"$ {step.text}\n{printed}"


def test_the_readme_quotes_the_first_guide() -> None:
    guide = list(steps_of((DOCS / "guides" / "classifier.md").read_text()))
    blocks = BLOCK.finditer((REPOSITORY / "README.md").read_text())
    quoted = list(steps_of("\n".join(it[0] for it in blocks if it[1] == "console")))
    assert quoted
    for step in quoted:
        outputs = (it.shown or "" for it in guide if it.text == step.text)
        assert any(shows(step.shown or "", output) for output in outputs), step.text


@pytest.mark.parametrize(
    ("shown", "printed", "varies", "is_shown"),
    [
        ("total  $1.50", "total $1.50\n", False, True),
        ("total $1.50", "total $1.51", False, False),
        ("total $1.50", "total $1.51", True, True),
        ("adopt 12", "reject 12", True, False),
        ("first", "first\nsecond", False, False),
        ("first\n…\nlast", "first\nsecond\nlast", False, True),
        ("", "error", False, False),
    ],
)
def test_what_counts_as_shown(shown: str, printed: str, varies: bool, is_shown: bool) -> None:
    assert shows(shown, printed, varies) == is_shown
