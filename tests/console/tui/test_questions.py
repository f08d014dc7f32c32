import pytest

from console.tui.screens.editor.step_dialogs import step_questions
from core.errors import RequestError
from core.steps.catalog import GROUP_OF


def question(use, name):
    return next(asked for asked in step_questions(use) if asked.key == name)


def test_defaults_are_shown_as_they_would_be_typed():
    assert [question("read_http", name).default for name in ("overlap", "max_size")] == ["5m", "100MB"]


@pytest.mark.parametrize(
    ("use", "name", "typed", "value"),
    [
        ("filter", "where", " a: b # c ", "a: b # c"),
        ("read_files", "series", "station", "station"),
        ("read_files", "series", "station, depth", ["station", "depth"]),
        ("read_files", "delimiter", " ", " "),
        ("read_files", "header_line", "3", 3),
        ("read_files", "timezone", "", None),
        ("read_http", "params", "id: 007\nto: '{{ until }}'", {"id": "007", "to": "{{ until }}"}),
        ("read_http", "json", "{{ row }}", "{{ row }}"),
        ("read_http", "rate", "60/m", "60/m"),
        ("read_http", "method", "default", None),
        ("rows", "rows", "- {a: 1, b: 2}", [{"a": 1, "b": 2}]),
        ("join", "key", "barcode, shop", ["barcode", "shop"]),
        ("join", "key", "ours: theirs", {"ours": "theirs"}),
        ("sort", "by", "price desc, name", ["price desc", "name"]),
    ],
)
def test_typed_text_becomes_the_value_that_was_meant(use, name, typed, value):
    asked = question(use, name)
    assert asked.to_value(typed) == value
    assert asked.to_value(asked.to_text(value)) == value


def test_text_that_is_not_yaml_is_refused_where_only_yaml_will_do():
    with pytest.raises(RequestError, match="needs quotes"):
        question("read_http", "params").to_value("from: {{ since }}")


def test_every_setting_of_every_step_is_explained():
    assert [(use, asked.key) for use in GROUP_OF for asked in step_questions(use) if not asked.about] == []
