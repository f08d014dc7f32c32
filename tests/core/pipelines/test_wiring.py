import pytest

from core.errors import RequestError
from core.operations.authoring import drafts, starters
from core.operations.authoring.editing import create_pipeline
from core.pipelines import wiring


def step(name, use="filter", **settings):
    return {"use": use, "id": name, **settings}


A, B = step("a", "rows"), step("b", "rows")


def test_a_step_joins_the_chain_but_a_source_does_not_cut_it():
    chain = [A, step("x")]
    assert wiring.inputs(wiring.insert(chain, 1, [{"use": "sort"}], ())) == {
        "a": [],
        "sort": ["a"],
        "x": ["sort"],
    }
    assert wiring.inputs(wiring.insert(chain, 1, [{"use": "rows"}], ())) == {"a": [], "rows": [], "x": ["a"]}


def test_an_added_step_never_takes_the_id_of_a_removed_one_and_its_wires_follow():
    pasted = [step("old", "rows"), step("a"), step("y", input="old")]
    added = wiring.insert([A], 1, pasted, retired={"old"})
    assert wiring.inputs(added) == {"a": [], "old_2": [], "a_2": ["old_2"], "y": ["old_2"]}


def test_the_readers_of_a_removed_step_read_its_input():
    steps = [A, B, step("x", input="a"), step("y"), step("both", "union", inputs=["x", "b"], after="x")]
    left = wiring.remove(steps, 2)
    assert wiring.inputs(left) == {"a": [], "b": [], "y": ["a"], "both": ["a", "b"]}
    with pytest.raises(RequestError, match="at least one step"):
        wiring.remove([A], 0)


def test_wires_follow_a_new_id_that_is_free():
    steps = [A, B, step("j", "join", left="a", right="b")]
    assert wiring.inputs(wiring.replace(steps, 0, step("ours", "rows")))["j"] == ["ours", "b"]
    with pytest.raises(RequestError, match="Another step has the id b"):
        wiring.replace(steps, 0, B)


def test_every_template_can_be_saved_twice_and_those_that_say_so_run(workspace, deck, monkeypatch):
    monkeypatch.chdir(deck.folder)
    for template in starters.list_templates(workspace):
        create_pipeline(workspace, drafts.new_draft(template).document)
        if "It runs as it is" in template["description"]:
            assert deck.run(name=template["name"]).new
    assert starters.list_templates(workspace)[0]["name"] == "first-steps-2"


BOOK = {"use": "write_files", "path": "p.csv", "mode": "replace", "id": "first"}
TABLE = {"use": "write_sql", "url": "sqlite:///p.db", "table": "t", "mode": "replace", "id": "first"}
ONE_ROW = {"use": "rows", "rows": [{"n": 1}]}


@pytest.mark.parametrize(
    ("first", "second"), [(BOOK, {}), (BOOK, {"path": "./p.csv"}), (BOOK, {"mode": "append"}), (TABLE, {})]
)
def test_a_target_may_not_replace_what_another_writes(deck, first, second):
    with pytest.raises(RequestError, match="would replace what"):
        deck.apply(ONE_ROW, first, ONE_ROW, first | second | {"id": "second"})


def test_a_target_may_add_to_a_replacement_that_it_waits_for(deck):
    adding = BOOK | {"id": "second", "mode": "append", "after": "first"}
    deck.run(ONE_ROW, BOOK, {"use": "rows", "rows": [{"n": 2}]}, adding)
    assert (deck.folder / "p.csv").read_text().split() == ["n", "1", "2"]
