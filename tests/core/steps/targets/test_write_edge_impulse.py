import json
from email import message_from_bytes
from urllib.parse import unquote

import pytest

from console.demo.loopback import Reply
from core.errors import RequestError
from tests.support.blocks import LIST, problems_of, record, scripts  # noqa: F401
from tests.support.cli import cli  # noqa: F401
from tests.support.clouds import only_loopback  # noqa: F401

KEY = "ei_0123456789abcdef"
LABELLED = LIST | {"sidecar": ".json"}


class Hosted:
    """The ingestion service, with one project for each key."""

    def __init__(self, serve):
        self.projects, self.fails_after = {KEY: {}, "ei_other_0123456789": {}}, None
        self.site = serve(self._answer)
        self.step = {"use": "write_edge_impulse", "url": self.site.url, "api_key": KEY}

    @property
    def samples(self):
        return {content: sample[:2] for content, sample in self.projects[KEY].items()}

    def _answer(self, call):
        if (project := self.projects.get(call.headers.get("x-api-key"))) is None:
            return Reply(b"Invalid API key", 401)
        _, api, category, files = call.path.split("/")
        [part] = message_from_bytes(
            f"Content-Type: {call.headers['content-type']}\n\n".encode() + call.body
        ).get_payload()
        assert (api, files, part.get_param("name", header="content-disposition")) == ("api", "files", "data")
        content, result = part.get_payload(decode=True), {"success": True, "sampleId": len(project)}
        if content == b"broken":
            result = {"success": False, "error": "Could not parse this file"}
        elif content in project and call.headers.get("x-disallow-duplicates") == "1":
            result = {"success": False, "error": "An item with this hash already exists (ids: 1)"}
        else:
            assert content not in project
            label = None if call.headers.get("x-no-label") else unquote(call.headers["x-label"])
            project[content] = label, category, part.get_filename(), json.loads(call.headers["x-metadata"])
        if len(project) == self.fails_after:
            return Reply(b"Bad Gateway", 502)
        return {"success": True, "files": [result]}


@pytest.fixture
def hosted(serve):
    return Hosted(serve)


def test_each_content_goes_once_with_its_label_and_side(deck, scripts, hosted):
    scripts.arrive(**{"walk.01.csv": "a", "run.01.csv": "e", "run.02.csv": "e"})
    assert deck.run(LIST, hosted.step).new == 2

    scripts.arrive(**{"walk.02.csv": "44"})
    assert deck.run().new == 1

    assert hosted.samples.items() >= {b"a": ("walk", "training"), b"e": ("run", "testing")}.items()
    assert len(hosted.site.calls) == 3


def test_all_that_is_ever_made_of_one_recording_goes_to_one_side(deck, scripts, hosted):
    scripts.arrive(**{name: name for name in "abcd"})
    for mark in ("old", "new"):
        cut = scripts.add("cut", f'for n in 1 2 3; do echo "$(cat "$1") {mark} $n" > "$2/$n.txt"; done')
        deck.run(LIST, cut, hosted.step | {"split": {"training": 1, "testing": 1}})

    assert len(hosted.samples) == 24
    assert len({(content[:1], side) for content, (_, side) in hosted.samples.items()}) == 4


def test_labels_and_metadata_stay_text(deck, scripts, hosted):
    record(deck, "1", "a", label="läuft 50%", site="Zürich\nx-label: other")

    deck.run(LABELLED, hosted.step | {"category": "validation"})

    label, category, _, metadata = hosted.projects[KEY][b"a"]
    assert (label, category, metadata["site"]) == ("läuft 50%", "validation", "Zürich\nx-label: other")


def test_after_a_lost_answer_the_rest_go_and_nothing_doubles(deck, scripts, hosted):
    scripts.arrive(**{f"walk.{number}.csv": str(number) for number in range(4)})
    hosted.fails_after = 2
    deck.run(LIST, hosted.step | {"retries": 0}, status="failed")
    hosted.fails_after = None

    assert deck.run().new == 2
    assert (len(hosted.samples), len(hosted.site.calls)) == (4, 5)


def test_a_file_that_is_refused_within_a_200_is_a_reject(deck, scripts, hosted):
    scripts.arrive(**{"walk.1.csv": "broken", "walk.2.csv": "a"})

    run = deck.run(LIST, hosted.step)

    [reject] = deck.rejected(run, "write_edge_impulse")
    assert "Could not parse" in reject["reason"]
    assert list(hosted.samples) == [b"a"]


def test_a_wrong_key_fails_and_another_project_gets_everything(deck, scripts, hosted, cli):
    scripts.arrive(**{"walk.1.csv": "a"})
    cli("secret", "set", "ei", input=KEY)
    deck.run(LIST, hosted.step | {"api_key": "{{ secret.ei }}"})

    cli("secret", "set", "ei", input="ei_wrong_0123456789")
    assert "The secret ei was refused" in deck.run(status="failed").error

    cli("secret", "set", "ei", input="ei_other_0123456789")
    deck.run()
    assert list(hosted.projects["ei_other_0123456789"]) == [b"a"]


def test_a_label_that_changes_after_the_upload_is_a_problem(deck, scripts, hosted):
    record(deck, "1", "a", label="yes")
    deck.run(LABELLED, hosted.step)

    record(deck, "1", "a", label="no")
    deck.run()
    deck.run()
    assert problems_of(deck) == ["outdated samples"]

    record(deck, "1", "a", label="yes")
    deck.run()
    assert not problems_of(deck)


def test_a_group_stays_on_its_side_when_the_shares_change(deck, scripts, hosted):
    record(deck, "1", "a", speaker="ann")
    deck.run(LABELLED, hosted.step | {"group": "speaker", "split": {"testing": 1}})

    record(deck, "2", "b", speaker="ann")
    deck.run(LABELLED, hosted.step | {"group": "speaker", "split": {"training": 1}})

    assert [category for _, category in hosted.samples.values()] == ["testing", "testing"]


def test_a_copied_step_uploads_only_if_it_names_a_connection(deck, scripts, hosted, cli):
    scripts.arrive(**{"walk.1.csv": "a"})
    deck.run(LIST, {"use": "write_dataset", "dataset": "raw"}, name="collect")
    copied = {
        "name": "Upload",
        "filter": "dataset = 'raw'",
        "projectId": 301,
        "category": "testing",
        "label": "go",
    }
    deck.run(copied | {"projectApiKey": KEY})
    assert not hosted.site.calls

    cli("connection", "add", "studio", hosted.site.url, "--set", f"headers.x-api-key={KEY}")
    deck.run(copied | {"connection": "studio"})

    assert hosted.samples == {b"a": ("go", "testing")}


def test_a_key_is_needed(deck, hosted):
    with pytest.raises(RequestError, match="give the project's `api_key`"):
        deck.apply(LIST, hosted.step | {"api_key": None})
