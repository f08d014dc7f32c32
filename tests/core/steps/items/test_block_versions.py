"""Which changes are changes to a block, `plan`, and running a block by itself."""

import json
import sys

import pytest

from core.operations.admin.secrets import set_secret
from core.operations.data.blocks import add_block
from core.operations.data.datasets import add_items, find_items
from tests.support.blocks import LIST, scripts  # noqa: F401
from tests.support.cli import cli  # noqa: F401

COPY = 'cp "$1" "$2"'
UNRELATED = ["train.py", "checkpoints/epoch-3.pt", "other.sh", "notes.txt", "tools/unused.py"]


@pytest.mark.parametrize(
    ("main", "code", "own"),
    [
        ("cut.py", '"""See train.py."""\nimport helper  # Not other.sh', ["helper.py", "deep.py"]),
        ("cut.py", "from tools import audio", ["tools/__init__.py", "tools/audio.py"]),
        ("cut.py", 'load(here / "model.onnx", f"weights/{size}.pt", "notes.txt")', ["model.onnx"]),
        (
            "cut.py",
            'load(here / "weights" / f"{size}.pt", "config.yaml")',
            ["weights/small.pt", "config.yaml"],
        ),
        ("cut.sh", '# train.py made it\npython3 "$(dirname "$0")/helper.py"', ["helper.py", "deep.py"]),
        ("cut.sh", "python3 -m tools.audio", ["tools/__init__.py", "tools/audio.py"]),
    ],
)
def test_a_blocks_own_files_are_those_that_its_script_names(deck, main, code, own):
    for name in (*UNRELATED, *own, "requirements.txt"):
        deck.write(f"block/{name}", "import deep" if name == "helper.py" else "")
    block = add_block(deck.workspace, deck.write(f"block/{main}", code))
    assert block.files == sorted([main, "requirements.txt", *own])


@pytest.mark.parametrize("pattern", ["missing.txt", "**x", "/etc", "."])
def test_a_file_that_a_block_uses_must_be_there(deck, cli, pattern):
    script = deck.write("block/cut.sh", "")
    assert "No file in" in cli("block", "add", script, "--uses", pattern, status=2).stderr


def test_plan_names_the_file_whose_change_has_items_processed_again(deck, scripts, cli):
    scripts.arrive(a="a", b="b")
    deck.write("cut/helper.sh", "")
    deck.write("cut/words.txt", "")
    cut = scripts.add("cut", f". ./helper.sh; {COPY}", "{in_file}", "{out_dir}", "{rate}", uses=["*.txt"])
    steps = [LIST, cut | {"parameters": {"rate": 1}}, {"use": "write_project", "project": "p"}]
    deck.run(*steps)
    scripts.calls("cut")

    for name in ("train.py", "epoch-3.pt"):
        deck.write(f"cut/{name}", "new")
    assert (cli.json("plan", "test"), deck.run().changed, scripts.calls("cut")) == ([], 0, [])

    deck.write("cut/helper.sh", "true")
    deck.write("cut/words.txt", "yes")
    scripts.arrive(c="c")
    deck.apply(LIST, cut | {"parameters": {"rate": 2}}, steps[2] | {"label": "x"})
    lines = [(line["step"], line["items"], line["reason"]) for line in cli.json("plan", "test")]
    assert lines == [
        ("list_files", 1, "new files"),
        ("cut", 2, "helper.sh, words.txt, the parameter rate changed"),
        ("write_project", None, "replaces whatever comes out differently from cut"),
        ("write_project", None, "applies the edit of write_project to the items that are already there"),
    ]
    assert scripts.calls("cut") == []
    assert any("helper.sh, words.txt" in line for line in deck.log(deck.run()))
    assert cli.json("plan", "test") == []


def test_a_shell_script_is_not_run_as_python_but_finds_that_python(deck, cli):
    deck.write("hello/hello.sh", "#!/bin/sh\ncommand -v python3")
    deck.write("hello/Dockerfile", 'ENTRYPOINT ["/hello.sh"]')
    (python := deck.write("env/bin/README", "").with_name("python3")).symlink_to(sys.executable)
    cli("block", "add", deck.folder / "hello", "--interpreter", python)
    assert str(python) in cli("block", "run", "hello").stdout


def test_a_parameter_whose_default_is_empty_may_be_left_empty(deck, cli):
    declared = [
        {"param": "prefix", "type": "string", "value": ""},
        {"param": "limit", "type": "int", "value": ""},
    ]
    deck.write("tell/parameters.json", json.dumps(declared))
    cli("block", "add", deck.write("tell/tell.sh", 'printf "[%s]" "$@"').parent)
    assert "[--prefix][]" in deck.log(deck.run(cli.json("block", "step", "tell")))


def test_a_block_runs_by_itself_on_files(deck, scripts, cli):
    set_secret(deck.workspace, "KEY", "hunter2")
    code = 'echo "rate $3, key $KEY"; grep -q bad "$1" && exit 3; cp "$1" "$2"'
    scripts.add("copy", code, "{in_file}", "{out_dir}", "{rate}", secrets=["KEY"])
    files = [
        deck.write(name, content) for name, content in [("ann/1", "a"), ("bob/1", "b"), ("bob/2", "bad")]
    ]

    shown = cli(
        "block", "run", "copy", *files, "--param", "rate=8", "--output", deck.folder / "out", status=1
    ).stdout

    assert all(
        words in shown
        for words in ("$ ", "run.sh", "rate 8, key ***", "exited with status 3", "2 files made")
    )
    assert sorted(path.read_text() for path in (deck.folder / "out").glob("*/1/1")) == ["a", "b"]
    assert "needs the parameter rate" in cli("block", "run", "copy", files[0], status=2).stderr
    refused = cli("block", "run", "copy", files[0], "--param=rate=8", "--output", files[0].parent, status=2)
    assert "overwrite its input" in refused.stderr


def test_a_block_runs_by_itself_on_a_filter_and_changes_no_dataset(deck, scripts, cli):
    add_items(deck.workspace, "raw", [deck.write(name, name) for name in "ab"])
    scripts.add("check", """echo '{"metadata": {"ei_check_rate": 1}}' > "$2/ei-metadata.json" """)

    [item] = cli.json("block", "run", "check", "--filter", "dataset = 'raw' AND name = 'b'")["items"]

    assert (item["item"], item["metadata"]) == ("b", {"ei_check_rate": "1", "ei_check": "1"})
    assert [each.metadata for each in find_items(deck.workspace, "raw").items] == [{}, {}]
