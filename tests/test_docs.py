"""The manual's examples work, its links lead somewhere, and its reference matches the code."""

import re
import shlex
from pathlib import Path

import pytest

from core.pipelines.definition import Definition
from core.pipelines.files import read_value
from core.pipelines.graph import build_steps
from docs.write_reference import FOLDER, pages
from tests.support.cli import cli  # noqa: F401
from tests.support.runs import inline_service  # noqa: F401

ROOT = Path(__file__).parent.parent
MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/*/README.md")])


def blocks(page):
    """Each code block's language and text, with the paragraph before it."""
    return re.findall(r"((?:.+\n)*)\n```(\w+)\n((?:.*\n)*?)```", page.read_text())


def each_page():
    return pytest.mark.parametrize("page", MANUAL, ids=[str(page.relative_to(ROOT)) for page in MANUAL])


def test_the_reference_matches_the_code():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == pages(), "run `make reference`"


@each_page()
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\(([^)#:]+)(?:#[^)]*)?\)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize(
    "text",
    [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in MANUAL
        for number, (_, language, text) in enumerate(blocks(page))
        if language == "yaml"
    ],
)
def test_every_yaml_example_is_valid(text):
    example = read_value(text)
    given = {"steps": example} if isinstance(example, list) else example
    definition = Definition.model_validate({"name": "example", "steps": [{"use": "dedupe"}]} | given)
    assert len(build_steps(definition.steps)) == len(definition.steps)


def test_the_first_pipeline_goes_as_it_is_told(cli, inline_service, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for before, language, text in blocks(ROOT / "docs/first-pipeline.md"):
        if saved := re.search(r"Save \w+ as\s`(.+?)`", before):
            Path(saved[1]).parent.mkdir(exist_ok=True)
            Path(saved[1]).write_text(text)
        for command, expected in (
            re.findall(r"\$ pipedeck (.*)\n((?:[^$].*\n)*)", text) if language == "console" else ()
        ):
            printed = cli(*shlex.split(command)).stdout
            assert [line for line in expected.splitlines() if line not in printed] == [], printed
    assert (tmp_path / "site.db").exists()
