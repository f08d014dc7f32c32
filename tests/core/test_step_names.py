"""No code outside core/steps knows a step by its name, unless its job is to write a pipeline."""

import ast
import re
from pathlib import Path

import pytest

from core.intake.pushed_source import PushedSource
from core.roles import Role, settings_with
from core.steps import catalog

ROOT = Path(__file__).parents[2]
MAY_NAME_STEPS = (
    "core/steps/",
    "console/demo/",
    "console/api/body.py",  # An example in the API's schema.
    "core/operations/authoring/files.py",
    "core/operations/authoring/starters.py",
    "core/operations/data/blocks.py",
    "core/operations/edge_impulse/round_trip.py",
    "core/operations/presets/starting.py",
    "core/pipelines/edge_impulse.py",
)
ABOUT_A_STEP = re.compile(r"\buse\b|step_class|step_kind|step_schema|documents_with_word")


def steps_named(source):
    """A name such as `filter` is a plain word too, so it counts only on a line that is about a step's kind."""
    lines = source.split("\n")
    texts = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Constant)]
    names = [(node.value, lines[node.lineno - 1]) for node in texts if node.value in catalog.GROUP_OF]
    return [name for name, line in names if "_" in name or ABOUT_A_STEP.search(line)]


def test_only_code_that_writes_pipelines_names_a_step():
    quoted = re.compile('"(' + "|".join(catalog.GROUP_OF) + ')"')
    named = {}
    for path in (path for top in ("console", "core", "store") for path in (ROOT / top).rglob("*.py")):
        name, source = path.relative_to(ROOT).as_posix(), path.read_text(encoding="utf-8")
        if not name.startswith(MAY_NAME_STEPS) and quoted.search(source):
            named[name] = steps_named(source)

    assert {name: steps for name, steps in named.items() if steps} == {}


@pytest.mark.parametrize(
    ("source", "named"),
    [('step.use == "block"', ["block"]), ('kind = "read_sql"', ["read_sql"]), ('counted(2, "block")', [])],
)
def test_a_step_is_told_from_a_plain_word(source, named):
    assert steps_named(source) == named


def test_the_catalog_agrees_with_what_steps_declare():
    steps = {use: catalog.step_class(use) for use in catalog.GROUP_OF}

    assert tuple(use for use, step in steps.items() if issubclass(step, PushedSource)) == catalog.PUSHED
    assert [use for use, step in steps.items() if settings_with(step, Role.CHILD)] == [catalog.PARENT]
