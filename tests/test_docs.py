"""The manual's examples work, its links lead somewhere, and its reference matches the code."""

import re
import shlex

import pytest

from docs.write_reference import FOLDER, pages
from tests.support.cli import cli  # noqa: F401
from tests.support.databases import mariadb_url, postgres_url  # noqa: F401
from tests.support.mail import mail  # noqa: F401
from tests.support.manual import NOT_RUN, ROOT, Reader, blocks, commands
from tests.support.manual_world import World

MANUAL = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])
TAKEN_FOR_GRANTED = {
    "api": World.with_a_pipeline,
    "blocks": World.with_recordings,
    "datasets": World.with_recordings,
    "notifications": World.with_mail,
    "rejects-and-tracing": World.with_a_pipeline,
    "state-and-resync": World.with_a_pipeline,
}


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=[str(page.relative_to(ROOT)) for page in pages])


@pytest.fixture
def world(request):
    with World(request) as made:
        yield made


def test_the_reference_matches_the_code():
    assert {path.name: path.read_text() for path in FOLDER.iterdir()} == pages(), "run `make reference`"


@each([*MANUAL, *sorted(ROOT.glob("examples/*/README.md"))])
def test_links_lead_somewhere(page):
    for file, heading in re.findall(r"\]\(([^)#:]*)(?:#([^)]*))?\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if heading:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).replace(" ", "-") for title in titles]


@each([page for page in MANUAL if "```" in page.read_text()])
def test_every_example_runs(page, world):
    assert 2 * len(blocks(page.read_text())) == page.read_text().count("```")
    if prepare := TAKEN_FOR_GRANTED.get(page.stem):
        prepare(world)
    Reader(world).follow(page.read_text())


def test_every_command_that_is_excused_is_still_in_the_manual():
    shell = [text for page in MANUAL for _, language, text in blocks(page.read_text()) if language == "sh"]
    assert set(NOT_RUN) - {shlex.join(words) for words in commands("".join(shell))} == set()


@pytest.mark.parametrize(
    ("language", "text", "complaint"),
    [
        ("toml", "a = 1", "nothing runs"),
        ("sh", "systemctl start pipedeck", "nothing runs"),
        ("console", "$ pipedeck config show\nno such line", "timezone"),
        ("yaml", "- {use: read_files, path: incoming/*.none}", "no rows"),
    ],
)
def test_an_example_that_is_not_run_or_does_not_work_fails(world, language, text, complaint):
    with pytest.raises(AssertionError, match=complaint):
        Reader(world).follow(f"\n```{language}\n{text}\n```")


@pytest.mark.parametrize("address", ["https://vendor.invalid/a", "http://127.0.0.1:1/", "s3://logs/a.csv"])
def test_an_address_with_no_stand_in_is_refused_before_anything_runs(world, address):
    with pytest.raises(AssertionError, match="no stand-in"):
        world.redirect(f"url: {address}")
