import json
import sys

import pytest

from core.errors import Conflict, RequestError
from core.operations.admin.secrets import set_secret
from core.operations.data.blocks import add_block, block_step, item_log, list_blocks
from core.operations.data.datasets import add_items, find_items
from tests.support.blocks import LIST, scripts  # noqa: F401

RECORD = """printf '%s\\n' "$@" > argv; env > environment; env
[ "$1" = --in-directory ] && ls "$2" > listing
true"""
PARAMETERS = [
    {"param": "split-interval", "type": "int", "value": ""},
    {"param": "gain", "type": "float", "value": 1.5},
    {"param": "mono", "type": "boolean", "value": True},
    {"param": "fast", "type": "flag", "value": False},
    {"param": "loud", "type": "flag", "value": "true"},
    {"param": "unit", "type": "select", "value": "", "valid": ["s", {"value": "ms"}], "optional": True},
    {"param": "VENDOR_KEY", "type": "secret", "value": ""},
]


def register(deck, manifest, script=RECORD, **options):
    folder = deck.write("probe/hello.sh", f"#!/bin/sh\n{script}\n").parent
    deck.write(
        "probe/Dockerfile", 'FROM x\r\nENTRYPOINT ["old"]\r\nENTRYPOINT [ \\\r\n "/app/hello.sh" ]\r\n'
    )
    deck.write("probe/parameters.json", "\ufeff" + json.dumps(manifest))
    return add_block(deck.workspace, folder, **options)


def current(parameters=(), **info):
    return {"version": 1, "type": "transform", "info": info, "parameters": list(parameters)}


def recorded(deck, name):
    return (deck.folder / "probe" / name).read_text().splitlines()


@pytest.fixture
def study(deck):
    deck.write("ann/gyro.csv", "g")
    add_items(deck.workspace, "raw", [deck.write("ann/accel.csv", "a").parent], {"site": "Oslo"})


def test_a_copied_step_gives_a_file_block_the_documented_arguments(deck, study, monkeypatch):
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "of-the-service")
    for name in ("VENDOR_KEY", "REGION", "unrelated"):
        set_secret(deck.workspace, name, f"value-of-{name}")
    info = {"cliArguments": "-v 'a b'", "allowExtraCliArguments": True, "requiredEnvVariables": ["REGION"]}
    register(deck, current(PARAMETERS, **info), block_id=15)
    copied = {
        "name": "Cut",
        "filter": "dataset = 'raw' AND file_name LIKE 'accel%'",
        "transformationBlockId": 15,
        "parameters": {"split-interval": "2"},
        "extraCliArguments": "--more '$HOME; x'",
        "uploadType": "project",
        "projectId": 301,
        "category": "split",
        "label": "walking",
    }

    deck.run(copied)

    _, source, _, out, *rest = argv = recorded(deck, "argv")
    assert (argv[0], argv[2], source.rpartition("/")[2]) == ("--in-file", "--out-directory", "accel.csv")
    assert out.startswith(str(deck.workspace.home))
    assert rest == [
        *("--hmac-key", "0", "--metadata", '{"site": "Oslo"}'),
        *("--upload-category", "split", "--upload-label", "walking", "-v", "a b"),
        *("--split-interval", "2", "--gain", "1.5", "--mono", "1", "--loud", "--more", "$HOME; x"),
    ]
    environment = "\n".join(recorded(deck, "environment"))
    assert "VENDOR_KEY=value-of-VENDOR_KEY" in environment and "REGION=value-of-REGION" in environment
    assert not any(word in environment for word in ("unrelated", "of-the-service", "PIPEDECK_HOME"))
    log = item_log(deck.workspace, "test", "block", "ann")
    assert "VENDOR_KEY=***" in log and "value-of" not in log


def test_a_directory_block_sees_the_selected_files_in_a_folder_named_after_the_item(deck, study):
    register(deck, current(operatesOn="directory", indMetadata=False))

    deck.run({"use": "block", "block": "probe", "path_filters": [{"dataset": "raw", "filter": "/*/gy*"}]})

    argv = recorded(deck, "argv")
    assert argv[::2] == ["--in-directory", "--out-directory", "--hmac-key"] and argv[1].endswith("/ann")
    assert recorded(deck, "listing") == ["gyro.csv"]


def test_a_standalone_block_gets_only_its_parameters_and_the_last_success(deck, clock):
    register(deck, current([{"param": "who", "type": "string", "value": "you"}], operatesOn="standalone"))

    deck.run(block_step(deck.workspace, "probe"))
    assert recorded(deck, "argv") == ["--who", "you"]
    assert "EI_LAST_SUCCESSFUL_RUN=1970-01-01T00:00:00.000Z" in recorded(deck, "environment")

    clock.advance("1h")
    run = deck.run()
    assert "EI_LAST_SUCCESSFUL_RUN=2026-06-15T12:00:00.000Z" in recorded(deck, "environment")
    assert "EI_ORGANIZATION_ID=1" in deck.log(run)


def test_the_last_success_is_when_the_block_began_and_not_when_the_run_ended(deck, clock):
    register(deck, current(operatesOn="standalone"))
    deck.write("incoming/a", "a")
    deck.run(block_step(deck.workspace, "probe"), LIST | {"settle": "5s"})
    assert clock.now().second

    deck.run()

    assert "EI_LAST_SUCCESSFUL_RUN=2026-06-15T12:00:00.000Z" in recorded(deck, "environment")


def test_a_standalone_block_runs_between_its_neighbours_and_its_failure_fails_the_run(deck, scripts):
    fetch = scripts.add("fetch", "cp ../before.csv ../incoming/copy.csv", "x", mode="standalone")
    steps = [
        {"use": "rows", "rows": [{"a": 1}]},
        {"use": "write_files", "path": "before.csv", "mode": "replace"},
    ]

    assert "exited with status 1: cp:" in deck.run(*steps, fetch, LIST, status="failed").error

    (deck.folder / "incoming").mkdir()
    assert [row["name"] for row in deck.rows(deck.run())] == ["copy.csv"]


def test_the_mode_of_an_older_block_is_read_from_its_script(deck):
    assert register(deck, [], "# takes --in-directory").mode == "directory"
    with pytest.raises(RequestError, match="both"):
        register(deck, [], "# --in-file or --in-directory")
    assert register(deck, [], "# --in-file or --in-directory", mode="file").mode == "file"
    assert len(list_blocks(deck.workspace)) == 1


def test_a_block_uses_the_interpreter_in_its_folder_or_the_one_given(deck):
    folder = deck.write("own/transform.py", "").parent
    (folder / ".venv/bin").mkdir(parents=True)
    (folder / ".venv/bin/python").symlink_to(sys.executable)

    assert add_block(deck.workspace, folder).command == [str(folder / ".venv/bin/python"), "transform.py"]
    assert add_block(deck.workspace, folder, interpreter=sys.executable).command[0] == sys.executable
    with pytest.raises(Conflict):
        add_block(deck.workspace, deck.write("other/own/a.sh", "").parent)


@pytest.mark.parametrize(
    ("given", "said"),
    [
        ({}, "needs the parameter split-interval"),
        ({"split-interval": "1.5"}, "cannot be 1.5"),
        ({"split_interval": 1}, "no parameter split_interval"),
        ({"split-interval": 1, "unit": "h"}, "cannot be h"),
        ({"split-interval": 1, "unit": "{{ secret.VENDOR_KEY }}"}, "would be on the command line"),
    ],
)
def test_a_wrong_parameter_is_named_on_saving_and_fails_the_run_before_any_item(deck, study, given, said):
    register(deck, current(PARAMETERS))
    step = {"use": "block", "block": "probe", "filter": "dataset = 'raw'", "parameters": given}
    assert said in deck.apply(step).notes[-1]
    assert said in deck.run(status="failed").error


def test_a_parameter_that_the_block_calls_secret_is_stored_as_one(deck):
    register(deck, current([{"param": "DOOR", "type": "secret"}], operatesOn="standalone"), block_id=7)

    deck.run({"name": "Open", "transformationBlockId": 7, "parameters": {"DOOR": "sesame"}})

    assert "DOOR=sesame" in recorded(deck, "environment")
    assert not any(
        b"sesame" in path.read_bytes() for path in deck.workspace.home.rglob("*") if path.is_file()
    )


def test_a_key_in_a_blocks_command_is_refused(deck):
    register(deck, [], command=["sh", "hello.sh", "--token", "{token}"])
    with pytest.raises(RequestError, match="as --token"):
        register(deck, [], command=["sh", "hello.sh", "--token", "hunter2"])


@pytest.mark.parametrize(
    ("action", "kept"),
    [
        ("add", {"site": "Oslo", "ei_check_old": "1"}),
        ("replace-checks", {"site": "Oslo"}),
        ("replace", {}),
    ],
)
def test_ei_metadata_updates_the_item_and_is_no_data(deck, scripts, action, kept):
    add_items(deck.workspace, "raw", [deck.write("a.csv", "a")], {"site": "Oslo", "ei_check_old": "1"})
    update = json.dumps({"version": 1, "action": action, "metadata": {"ei_check": 1}})
    step = scripts.add("mark", f"echo '{update}' > \"$2/ei-metadata.json\"")

    deck.run(step | {"filter": "dataset = 'raw'"}, {"use": "write_dataset", "dataset": "checked"})

    for name in ("raw", "checked"):
        [item] = find_items(deck.workspace, name).items
        assert (item.files, item.metadata) == (["a.csv"], kept | {"ei_check": "1"})


@pytest.mark.parametrize(
    ("settings", "passed"),
    [
        ({"parameters": {"api-key": "hunter2"}}, "--api-key|hunter2|"),
        ({"arguments": "--token 'a b \"c'"}, '--token|a b "c|'),
        ({"arguments": "-k {{ secret.vendor }} '{{ own }}'"}, "-k|it's mine|{{ own }}|"),
    ],
)
def test_a_secret_is_on_the_command_line_only_if_the_step_says_so(deck, settings, passed):
    register(deck, [], script='printf "%s|" "$@" | tee argv', mode="standalone")
    set_secret(deck.workspace, "vendor", "it's mine")
    step = {"use": "block", "block": "probe"} | settings

    assert "command line" in deck.run(step, status="failed").error
    assert not (deck.folder / "probe/argv").exists()

    run = deck.run(step | {"secrets_in_arguments": True})
    assert recorded(deck, "argv") == [passed]
    assert any("|***|" in line for line in deck.log(run))


@pytest.mark.parametrize("mark", ["", '"', "'"])
def test_a_file_name_stays_text_in_a_shell_command(deck, mark):
    name = 'it\'s "a" $(touch ran); b'
    deck.write(f"incoming/{name}", "a")
    script = f"cp {mark}{{in_file}}{mark} {mark}{{out_dir}}/{mark}"
    add_block(deck.workspace, deck.folder, "copy", command=["sh", "-ec", script])

    [item] = deck.output(LIST, {"use": "block", "block": "copy"})

    assert item["path"].endswith(f"/{name}") and not (deck.folder / "ran").exists()
