"""The one rule: a key is sent again only with other values, after it was an orphan, or on request."""

from typing import NamedTuple

import pyarrow as pa
import pyarrow.compute as pc

from core.clock import micros
from core.engine.context import StepRun
from core.engine.running.routes import route_for_replay
from core.steps.targets.write_http.settings import WriteHttpSettings
from core.tables.matching import among_rows, has_repeats
from core.tables.table import match_column
from core.targets.keys import key_columns
from core.targets.platform import released
from core.targets.platform.cells import joined, packed
from core.targets.platform.comparing import Comparer, LastSent, later
from core.targets.platform.rows import DESTINATION, RequestRows
from core.targets.platform.schemes import Attempt, Scheme
from core.targets.platform.sent_log import SentLog
from core.words import counted
from store import deliveries
from store.tables.deliveries import ChannelRow

MOST_CORRECTIONS = 1000
"""A run sends no more old readings again than this, unless it is a replay."""
_RESEND, _SENT_LONG_AGO = "resend", "sent long ago"


class RowsToSend(NamedTuple):
    is_due: pa.Array
    is_changed: pa.Array
    scheme: str = ""
    entries: pa.Array | None = None
    """Each row's entry for the log of what was sent."""


class Chooser:
    def __init__(
        self,
        step: WriteHttpSettings,
        run: StepRun,
        log: SentLog,
        channel: ChannelRow,
        spans: dict[str, list[int]],
    ) -> None:
        self._step, self._run, self._log, self._channel, self._spans = step, run, log, channel, spans
        options = run.assignment.options
        self._resends, self._is_replay = bool(options.get("resend")), bool(options.get("replay"))
        self._comparer = Comparer(log, self._is_replay)
        # Only a replay approves, and a source that is read whole has no history to replay.
        can_be_approved = bool(route_for_replay(run.node, run.assignment.nodes).histories)
        self._holds_back = can_be_approved and not (self._is_replay or self._resends)
        self._attempt: Attempt | None = None
        self._corrected = self._held = 0

    def choose(
        self, rows: RequestRows, contents: list[pa.Array], attempt: str, orphans: pa.Table | None
    ) -> RowsToSend:
        """`contents` has all that is sent of each row."""
        key = key_columns(self._step.key, rows.table, upsert=self._step.mode == "upsert")
        if key:
            return self._by_key(rows, key, self._are_back(rows, orphans))
        return self._by_content(joined(contents, rows.size, ","), attempt)

    def or_sent_before(self, rows: RequestRows, is_wanted: pa.Array) -> pa.Array:
        """Adds the rows whose key the platform holds, as it would keep a value that a correction has blanked."""
        if self._step.mode != "upsert" or not is_wanted.false_count:
            return is_wanted
        is_other = pc.invert(is_wanted)
        others = rows.filter(is_other)
        key = key_columns(self._step.key, others.table, upsert=True)
        scheme = self._scheme(others, key)
        standing = self._standing(others, scheme, _entries(others, scheme), key)
        if standing is None:
            return is_wanted
        return pc.replace_with_mask(is_wanted, is_other, standing.is_same_key.fill_null(False))

    def finish(self) -> None:
        if self._is_replay and not self._run.window:
            self._run.problems.clear(_RESEND)
        if old := self._run.log.notes.get(_SENT_LONG_AGO):
            self._run.log.warn(
                f"did not send {counted(old, 'old reading')} from a time that version 0.1 had sent; "
                "if the platform lacks any, `pipedeck replay NAME --resend` with --from and --to sends them"
            )

    def _are_back(self, rows: RequestRows, orphans: pa.Table | None) -> pa.Array:
        """The platform may or may not have such a row, and only an upsert is right either way."""
        if self._step.mode == "upsert" and orphans and set(orphans.column_names) <= set(rows.table.columns):
            return among_rows(rows.table.data, orphans)
        return pa.repeat(False, rows.size)

    def _by_key(self, rows: RequestRows, key: tuple[str, ...], is_back: pa.Array) -> RowsToSend:
        scheme = self._scheme(rows, key)
        entries = _entries(rows, scheme)
        is_new, is_changed = pa.repeat(True, rows.size), pa.repeat(False, rows.size)
        if standing := self._standing(rows, scheme, entries, key):
            is_new = pc.invert(standing.is_same_key.fill_null(False))
            is_changed = pc.invert(is_new)
            if not self._resends:
                is_correction = pc.and_(is_changed, pc.invert(standing.is_unchanged.fill_null(True)))
                is_changed = pc.and_(is_correction, self._step.mode == "upsert")
        is_same_again = pc.and_not(is_back, pc.or_(is_new, is_changed))
        if self._spans and not self._resends:
            is_old = pc.and_(pc.and_not(is_new, is_back), released.in_spans(rows, self._spans))
            self._run.log.count(_SENT_LONG_AGO, is_old.true_count)
            is_new = pc.and_not(is_new, is_old)
        is_last = _is_last_of_its_key(entries)
        is_changed = pc.and_(is_changed, is_last)
        if scheme.time and self._holds_back:
            is_changed = self._without_mass_change(is_changed, entries[0])
        is_changed = pc.or_(is_changed, pc.and_(is_same_again, is_last))
        return RowsToSend(
            pc.or_(pc.and_(is_new, is_last), is_changed), is_changed, scheme.name, packed(entries)
        )

    def _by_content(self, contents: pa.Array, token: str) -> RowsToSend:
        is_due, is_changed = pa.repeat(True, len(contents)), pa.repeat(False, len(contents))
        if not token:
            return RowsToSend(is_due, is_changed)
        if self._attempt is None or self._attempt.token != token:
            self._attempt = attempt = Attempt(self._channel.name, self._run.assignment.pipeline_id, token)
            for scheme in self._log.schemes() - {attempt.name}:
                if scheme.startswith(attempt.prefix):
                    self._log.forget(scheme)
        at, count = self._attempt.keys(contents)
        if found := self._comparer.found(self._attempt.name, [at, count]):
            is_due = found[0].is_null()
        return RowsToSend(is_due, is_changed, self._attempt.name, packed([at, count, count]))

    def _scheme(self, rows: RequestRows, key: tuple[str, ...]) -> Scheme:
        time = rows.table.shape.time
        if time not in key or not rows.is_time(time):
            time = next(filter(rows.is_time, key), None)
        names = None
        if self._step.own_names is not None:
            used = dict.fromkeys([*self._step.shared_names, *self._step.own_names])
            names = tuple(
                name for name in used if name != DESTINATION and not (time and match_column(name, [time]))
            )
        return Scheme(self._channel.name, key, time, names)

    def _standing(
        self, rows: RequestRows, present: Scheme, entries: list[pa.Array], key: tuple[str, ...]
    ) -> LastSent | None:
        in_use, schemes = self._log.schemes(), self._schemes_with(present)
        used = [scheme for scheme in schemes if scheme.name in in_use]
        standing = self._comparer.standing(rows, present, entries, used)
        if released.SCHEME in in_use:
            keys = {key, *(scheme.columns for scheme in schemes), (present.time or key[0],)}
            keys = {each for each in keys if all(map(rows.has_column, each))}
            shared = [*self._step.shared_names, *rows.extras.keys() & {DESTINATION}]
            old = self._comparer.released_standing(rows, present, keys, shared, self._step.own_names)
            standing = later(old, standing)
        return standing

    def _schemes_with(self, present: Scheme) -> list[Scheme]:
        """Read in each turn, as a duplicate may have added one."""
        place = self._channel.family_id, self._channel.name
        with self._run.workspace.store.read() as db:
            schemes = list(map(Scheme.load, deliveries.channel(db, *place).schemes))
        if present not in schemes:
            schemes.append(present)
            with self._run.state.transaction() as db:
                deliveries.channel(db, *place).schemes = [scheme.dump() for scheme in schemes]
        return schemes

    def _without_mass_change(self, is_changed: pa.Array, times: pa.Array) -> pa.Array:
        """A slip in a mapping file can change years of readings, which a platform may not be able to take back."""
        is_old = pc.and_(is_changed, pc.less(times, micros(self._run.now())))
        self._corrected += is_old.true_count
        if self._corrected <= MOST_CORRECTIONS or not is_old.true_count:
            return is_changed
        self._held += is_old.true_count
        step = self._run.node.id
        self._run.problems.report(
            _RESEND,
            f"{step} holds back {counted(self._held, 'old reading')} that it would send again with other values",
            f"If the new values are right, approve with `pipedeck replay NAME --target {step}`.",
        )
        return pc.and_not(is_changed, is_old)


def _entries(rows: RequestRows, scheme: Scheme) -> list[pa.Array]:
    digests = scheme.digests(rows)
    assert digests is not None
    return [*scheme.keys(rows), digests]


def _is_last_of_its_key(entries: list[pa.Array]) -> pa.Array:
    """Of two rows with one key, the later is sent."""
    if not has_repeats(pa.table(entries[:2], ["at", "key"]), ["at", "key"]):
        return pa.repeat(True, len(entries[0]))
    keys = packed(entries[:2])
    from_the_end = pc.index_in(keys, keys[::-1])
    return pc.equal(pc.add(from_the_end, pa.arange(0, len(keys))), len(keys) - 1)
