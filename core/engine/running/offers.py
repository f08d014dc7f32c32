"""An edit applies to new rows. This notes whose old rows an edit has outdated, and offers to mend them."""

import json
from collections.abc import Iterator, Mapping, MutableMapping, Sequence
from hashlib import blake2b
from typing import Any

from core.engine.assignment import Node
from core.engine.running.routes import Route, route_for_replay
from core.engine.settings import StepSettings
from core.engine.step import Source, Target
from core.history.parts import REPLAY, REREAD
from core.roles import Role, settings_with
from core.words import counted

_NOTHING, _SEVERAL, _GONE = "nothing", "several", "gone"
"""What a target's old rows were made by, if not by one version of the steps."""
_ALL = "all"
"""Likewise, while its sources are read whole and each run gives it all their rows."""


class Offers:
    """`entries` has a record for each source and target, and `kept` the number of rows in each history."""

    def __init__(
        self, nodes: Sequence[Node], entries: MutableMapping[str, Any], kept: Mapping[str, int]
    ) -> None:
        self._entries, self._kept = entries, kept
        routes = [route_for_replay(node, nodes) for node in nodes if isinstance(node.step, Target)]
        self._given_all = {route.sink.id: route.sink for route in routes if not route.histories}
        self._routes = {
            route.sink.id: route for route in routes if route.histories and not _follows_edits(route)
        }
        sources = (node for node in nodes if node.has_history and isinstance(node.step, Source))
        self._nodes = {node.id: node for node in (*sources, *(route.sink for route in self._routes.values()))}
        self._versions = versions_of(nodes)

    def review(self) -> list[str]:
        """Bring the offers up to date with the steps. Give those that are new."""
        gone = [
            self._entries.pop(step)
            for step in list(self._entries)
            if step not in self._nodes | self._given_all
        ]
        for step, node in self._given_all.items():
            self._entries[step] = {
                "made_by": _ALL,
                "address": node.traits.address,
                "declined": None,
                "offer": None,
            }
        renamed = {record["address"]: record for record in gone}
        fresh = []
        for step, node in self._nodes.items():
            former = self._entries.get(step) or renamed.get(node.traits.address) or {}
            has_had_all = (former.get("made_by"), former.get("address")) == (_ALL, node.traits.address)
            if has_had_all or not self._rows_of(step) or not (former or step in self._routes):
                self.settle(step)
                continue
            is_elsewhere = step in self._routes and former.get("address") != node.traits.address
            self._note(step, _NOTHING if is_elsewhere else former["made_by"], former.get("declined"))
            if (offer := self._entries[step]["offer"]) and offer["version"] != (
                former.get("offer") or {}
            ).get("version"):
                fresh.append(step)
        return fresh

    def begin_run(self) -> Iterator[str]:
        """Give the targets of totals that are outdated. Their rows are all made anew, so nobody is asked."""
        self.review()
        for step in filter(self.is_outdated, self._nodes):
            record = self._entries[step]
            if step in self._routes and _is_made_anew(self._routes[step]):
                self.settle(step)
                yield step
            elif record["made_by"] not in (_NOTHING, _GONE):
                self._entries[step] = record | {"made_by": _SEVERAL}

    def is_outdated(self, step: str) -> bool:
        return step in self._entries and self._entries[step]["made_by"] != self._versions[step]

    def note_gone(self, step: str) -> None:
        if step in self._routes:
            self._note(step, _GONE, None)

    def settle(self, step: str) -> None:
        if step in self._nodes:
            self._note(step, self._versions[step], None)

    def _note(self, step: str, made_by: str, declined: str | None) -> None:
        version, route = self._versions[step], self._routes.get(step)
        offer = None
        if version not in (made_by, declined) and not (route and _is_made_anew(route)):
            action = REPLAY if route else REREAD
            offer = {"action": action, "version": version, "message": self._message(step, made_by)}
        address = self._nodes[step].traits.address
        self._entries[step] = {"made_by": made_by, "address": address, "declined": declined, "offer": offer}

    def _message(self, step: str, made_by: str) -> str:
        known = (self._entries.get(step) or {}).get("offer")
        if known and known["version"] == self._versions[step]:
            return str(known["message"])  # Rows that came since then are not outdated.
        rows = counted(self._rows_of(step), "row")
        if step not in self._routes:
            return f"{step} has read {rows} with other settings"
        if made_by == _NOTHING:
            return f"{step} is a new target, and lacks the {rows} of the history"
        if made_by == _GONE:
            return f"What {step} had written is gone, and the history has {rows}"
        return f"{rows} went to {step} through an older version"

    def _rows_of(self, step: str) -> int:
        feeds = self._routes[step].histories if step in self._routes else [self._nodes[step]]
        return max(self._kept.get(feed.id, 0) for feed in feeds)


def _follows_edits(route: Route) -> bool:
    """A project, and a dataset of what blocks made, are given all of their input in every run."""
    has_block = any(node.traits.is_costly and node.traits.in_workspace for node in route.inner)
    return bool(route.sink.traits.keeps_samples_in or (route.sink.traits.keeps_items_in and has_block))


def _is_made_anew(route: Route) -> bool:
    is_free = not any(node.traits.is_costly for node in route.inner)
    return route.has_totals and is_free and route.sink.traits.takes_corrections


def versions_of(nodes: Sequence[Node]) -> dict[str, str]:
    """A digest of each step's settings and of the steps before it. A source's settings are its own affair."""
    versions: dict[str, str] = {}
    outputs: dict[str, object] = {}
    for node in nodes:
        inputs = [outputs[wire] for wire in node.wires]
        text = json.dumps([_settings(node.step), inputs], sort_keys=True, default=str)
        versions[node.id] = blake2b(text.encode(), digest_size=8).hexdigest()
        if node.has_history and not node.inputs:
            outputs[node.id] = node.id
        else:
            outputs[node.id] = inputs[0] if isinstance(node.step, Target) else versions[node.id]
    return versions


def _settings(step: StepSettings) -> dict[str, Any]:
    neutral = {name for role in (Role.INPUT, Role.TRANSPORT) for name in settings_with(type(step), role)}
    neutral |= StepSettings.model_fields.keys() - {"use"}
    written = step.model_dump(by_alias=True, exclude_defaults=True, warnings=False)
    return {name: value for name, value in written.items() if name not in neutral}
