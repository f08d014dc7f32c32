"""Mixes arrivals, corrections, edits and stops. After each finished run, the project is what a fresh build gives."""

import itertools
import json
import random
from collections import defaultdict
from types import SimpleNamespace

import pytest

from core.operations.data.datasets import find_items, remove_items
from core.operations.data.projects import find_samples
from core.operations.running.runs import start_run
from tests.support.blocks import LIST, scripts  # noqa: F401
from tests.support.runs import execute_queued

SPEAKERS = ["ann", "bob", "cy", "di", "ed"]
CHOICES = {
    "banned": ["nobody", *SPEAKERS[:2]],
    "longest": [9, 6],
    "label": ["word", "site"],
    "group": ["speaker", None],
    "testing": [50, 20],
    "pinned": ["nowhere", "oslo"],
    "segments": [1, 2],
    "mark": ["a", "b"],
}
CHECK = """grep -q corrupt "$1" && exit 1; grep -q loud "$1" && ok=0 || ok=1
echo "{\\"metadata\\": {\\"ei_check_level\\": $ok, \\"ei_check\\": $ok}}" > "$2/ei-metadata.json" """


class Study:
    """The recordings and the definition, and what the project must then hold."""

    def __init__(self, deck, scripts, seed, through_dataset):
        self.deck, self.scripts, self.random = deck, scripts, random.Random(seed)
        self.through_dataset = through_dataset
        self.settings = {name: values[0] for name, values in CHOICES.items()}
        self.recordings, self.removed, self._takes = {}, set(), itertools.count()
        scripts.add("check", CHECK)
        self.define()

    def arrive(self):
        self.recordings[name := f"{next(self._takes)}.wav"] = {}
        self.rerecord(name)
        self.correct(name)

    def rerecord(self, name=None):
        name = name or self.random.choice(list(self.recordings))
        self.recordings[name]["sound"] = (
            f"{self.random.choice(['fine'] * 5 + ['loud', 'corrupt'])} {next(self._takes)}"
        )
        self.deck.write(f"incoming/{name}", self.recordings[name]["sound"])

    def correct(self, name=None):
        name, pick = name or self.random.choice(list(self.recordings)), self.random.choice
        facts = {
            "speaker": pick(SPEAKERS),
            "word": pick(["yes", "no"]),
            "site": pick(["oslo", "rome", "rome"]),
        }
        self.recordings[name] |= facts | {"seconds": pick([2, 3, 8])}
        self.deck.write(f"incoming/{name}.json", json.dumps(self.recordings[name] | {"sound": None}))

    def edit(self):
        name = self.random.choice(list(CHOICES))
        self.settings[name] = self.random.choice(
            [each for each in CHOICES[name] if each != self.settings[name]]
        )
        self.define()

    def tidy(self):
        """Between runs, a person renames a file, and may have taken its item out."""
        name = self.random.choice(list(self.recordings))
        if name in self.kept() and self.random.random() < 0.5:
            remove_items(self.deck.workspace, "test", [name])
            self.removed.add(name)
        new, folder = f"{next(self._takes)}.wav", self.deck.folder / "incoming"
        for ending in ("", ".json"):
            (folder / f"{name}{ending}").rename(folder / f"{new}{ending}")
        self.recordings[new] = self.recordings.pop(name)
        if name in self.removed:
            self.removed.add(new)

    def stop(self):
        start_run(self.deck.workspace, "test")
        checks, last = itertools.count(), self.random.randrange(14)
        [run] = execute_queued(self.deck.workspace, stop=SimpleNamespace(is_set=lambda: next(checks) >= last))
        assert run.status in ("stopped", "succeeded"), run.error

    def define(self, name="test"):
        now = SimpleNamespace(**self.settings)
        cut = f'for n in $(seq {now.segments}); do echo "{now.mark} $n $(cat "$1")" > "$2/$n.txt"; done'
        passed = f"dataset = '{name}' AND " * self.through_dataset + "metadata->ei_check = 1"
        self.deck.apply(
            LIST | {"sidecar": ".json"},
            {"use": "filter", "where": f"metadata->speaker != '{now.banned}'"},
            {"use": "block", "id": "check", "block": "check", "parallel": 2},
            {"use": "checklist", "rules": {"length": f"metadata->seconds <= {now.longest}"}},
            {"use": "write_dataset", "dataset": name},
            self.scripts.add("cut", cut) | {"filter": passed},
            {
                "use": "compute",
                "columns": {"side": f"if(metadata->site = '{now.pinned}', 'testing', 'split')"},
            },
            {
                "use": "write_project",
                "project": name,
                "label": f"{{{{ {now.label} }}}}",
                "group": now.group,
                "category": "{{ side }}",
                "split": {"training": 100 - now.testing, "testing": now.testing},
            },
            name=name,
            max_rejects=1,
        )

    def kept(self):
        """The recordings that the dataset must have, and whether each passes the checklist."""
        now = self.settings
        return {
            name: "loud" not in facts["sound"] and facts["seconds"] <= now["longest"]
            for name, facts in self.recordings.items()
            if facts["speaker"] != now["banned"]
            and "corrupt" not in facts["sound"]
            and name not in self.removed
        }

    def labels_by_content(self):
        now = self.settings
        passed = [self.recordings[name] for name, has_passed in self.kept().items() if has_passed]
        numbers = range(1, now["segments"] + 1)
        return {
            f"{now['mark']} {n} {facts['sound']}\n": facts[now["label"]] for facts in passed for n in numbers
        }

    def samples(self, project="test"):
        found = find_samples(self.deck.workspace, project, limit=1000).samples
        return {(each.item, each.file): each for each in found}

    def asked_of(self, sample):
        """All that may decide its side, besides its content."""
        now, facts = self.settings, self.recordings[sample.item]
        return now["testing"], now["group"], facts["site"] == now["pinned"]

    def check(self):
        items = find_items(self.deck.workspace, "test", limit=1000).items
        assert {item.name: not item.failures for item in items} == self.kept()
        samples = self.samples().values()
        assert {
            (self.deck.folder / each.path).read_text(): each.label for each in samples
        } == self.labels_by_content()
        assert len({tuple(each.blocks.items()) for each in samples}) <= 1
        sides = defaultdict(set)
        for each in samples:
            sides[each.group or each.item].add(each.category)
            assert each.category == "testing" or each.metadata["site"] != self.settings["pinned"]
        assert all(len(taken) == 1 for taken in sides.values())


@pytest.mark.parametrize("seed", range(2))
def test_a_project_equals_a_fresh_build_but_for_the_sides_that_samples_keep(deck, scripts, seed):
    study = Study(deck, scripts, seed, through_dataset=seed % 2)
    for _ in range(5):
        study.arrive()
    events = [study.arrive, study.rerecord, study.correct, study.edit, study.edit, study.stop]
    placed = {}
    for _ in range(7):
        happened = study.random.choices(events, k=3)
        for event in happened:
            event()
        deck.run()
        study.check()
        if study.stop in happened[:-1]:  # That run may have published what later events undid.
            placed = {}
        now = {
            key: (study.asked_of(each), each.category)
            for key, each in study.samples().items()
            if not each.group
        }
        assert all(now[key] == placed[key] for key in now.keys() & placed if now[key][0] == placed[key][0])
        placed = now

    for _ in range(2):
        study.tidy()
        deck.run()
        study.check()

    for name in study.removed & study.recordings.keys():
        (deck.folder / "incoming" / name).unlink()
    study.define("fresh")
    deck.run(name="fresh")

    def described(project):
        """A sample with no group keeps its side when its content is corrected."""
        samples = study.samples(project).items()
        return {
            key: (s.digest, s.label, s.metadata, s.blocks, s.source, s.group and s.category)
            for key, s in samples
        }

    assert described("test") == described("fresh")
