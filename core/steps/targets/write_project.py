"""The target that feeds a project."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict, replace

from pydantic import Field

from core.datasets.failing import report_failing
from core.datasets.inputs import ItemInput
from core.datasets.items import Lineage
from core.datasets.numbering import pick
from core.datasets.projects.catalog import count_categories, missing_labels, open_project, total
from core.datasets.projects.changes import SampleChanges, changes_between
from core.datasets.projects.contents import Contents, drop_unused_content, project_locked
from core.datasets.projects.feed import FILTERED, SPLIT, ProjectFeed
from core.datasets.projects.flaws import report_cut, report_divided
from core.datasets.projects.placement import Placement, place_offers
from core.datasets.projects.sampling import SampleSettings
from core.datasets.projects.snapshots import expire_snapshots, snapshot_after_run
from core.datasets.removed import removed_on_the_way
from core.datasets.reports import ProjectReport
from core.datasets.tallies import tally_of
from core.engine.context import StepRun
from core.engine.planning import Pending, Planned, Planning
from core.engine.step import Target, Writer
from core.engine.traits import Repeat, Traits
from core.tables.counts import Counts
from core.tables.table import Table
from core.words import counted, listed
from store import projects

_EMPTY, _DISPUTED = "no samples", "disputed samples"


class WriteProject(SampleSettings, Target, Planned):
    """Keep each file of each item in a project, as a labelled sample. The same content is never added twice.

    The project follows its items and every edit to the pipeline. In `category`, `label` and `group`,
    `{{ key }}` inserts the item's metadata; `{{ folder }}` is the folder in its name.

    - The split reads the MD5 of the `group`, or else of the content. Edge Impulse's own service may place the
      same file differently.
    - Groups match whatever their letter case or spacing. A pinned sample takes its group along, and of two
      pins the one nearer to testing wins.
    - A block's segments have their item's metadata, and so its group. With no `group`, all that came from
      one file or folder of yours is on one side.
    """

    project: str = Field(min_length=1, description="The project's name or number. It is made on first use.")

    @property
    def traits(self) -> Traits:
        return Traits(
            address=self.project,
            keeps_samples_in=self.project,
            on_repeat=Repeat.MERGES,
            in_workspace=True,
            takes_corrections=True,
        )

    def open(self, run: StepRun) -> Writer:
        return _ProjectWriter(self, run)

    def plan(self, planning: Planning) -> Iterator[Pending]:
        with planning.workspace.store.read() as db:
            project, removed = pick(projects.every(db), self.project), removed_on_the_way(db, planning.above)
            offers = projects.offers(db, project.id) if project and removed else []
        sender = f"{planning.pipeline_id}/{planning.node.id}"
        own = (offer for offer in offers if offer.sender == sender and not offer.left_out)
        leaving = {offer.item for offer in own if Lineage.from_json(offer.lineage).source in removed}
        yield Pending(len(leaving), "removed by hand, so their samples are withdrawn")


class _ProjectWriter(Writer):
    publishes_at_finish = True
    withdraws = True

    def __init__(self, step: WriteProject, run: StepRun) -> None:
        self._step, self._run = step, run
        self._project = open_project(run.workspace, step.project)
        self._split = step.sides
        self._arrived: list[Table] = []

    def write(self, table: Table) -> Counts:
        self._arrived.append(table)
        return Counts()

    def finish(self) -> Counts:
        run = self._run
        given = ItemInput(run, self._arrived)
        with project_locked(run.workspace, self._project.id):
            contents = Contents(run.workspace, self._project.id)
            feed = ProjectFeed(run, self._project, contents, self._split)
            self._offer(given, feed)
            placement = place_offers(contents.offers, contents.samples)
            changes = changes_between(contents.samples, placement.samples)
            snapshot = self._publish(contents, placement)
            self._report_flaws(contents, feed.sender)
        self._report_problems(given, feed, placement)
        self._report(feed, placement, changes, len(contents.samples), snapshot)
        changed = len(changes.changed) + changes.withdrawn
        return Counts(
            len(changes.new), changed, max(0, feed.standing - len(changes.new) - len(changes.changed))
        )

    def abort(self) -> None:
        if "project" not in self._run.log.notes:
            with self._run.workspace.store.read() as db:
                categories = count_categories(db, self._project)
            project, size = self._project, total(categories)
            report = ProjectReport(project.id, project.name, size, size, tally_of(()), 0, categories)
            self._run.log.notes["project"] = asdict(report)

    def _offer(self, given: ItemInput, feed: ProjectFeed) -> None:
        own = feed.adopt(given)
        before = len({offer.item for offer in own if not offer.left_out})
        given.keep(feed.earlier_items(own, given))
        candidates = self._step.candidates(given.items, self._run)
        if given.fetch(each.item for each in feed.lacking(candidates)):
            candidates = self._step.candidates(given.items, self._run)
        given.reject([(given.rows[each.item.name], each.left_out) for each in candidates if each.is_rejected])
        given.require_sound(self._project.name, before, sum(bool(each.chosen) for each in candidates))
        feed.store(candidates)
        feed.offer(own, candidates)

    def _publish(self, contents: Contents, placement: Placement) -> str:
        """Gives the tag of the project's snapshot."""
        run = self._run
        expiry = run.now() - run.workspace.settings().retention_age
        with run.state.transaction() as db:
            project = contents.save(db, placement)
            snapshot = snapshot_after_run(db, project, run.assignment.run_id, run.now())
            has_expired = expire_snapshots(db, project, expiry)
        if has_expired or project.revision != self._project.revision:
            drop_unused_content(run.workspace, project.id)
        return snapshot

    def _report_flaws(self, contents: Contents, sender: str) -> None:
        run, name = self._run, self._project.name
        offers = [offer for offer in contents.offers if offer.sender == sender and not offer.left_out]
        report_divided(run, name, [] if self._split.is_by_file else offers)
        report_cut(run, name, offers, contents)

    def _report_problems(self, given: ItemInput, feed: ProjectFeed, placement: Placement) -> None:
        problems, name = self._run.problems, self._project.name
        if not any(
            node.traits.keeps_items_in for node in self._run.assignment.nodes_above(self._run.node.id)
        ):
            report_failing(self._run, given)
        disputed = {
            offer.item: f"it {offer.clash}" for offer in placement.disputed if offer.sender == feed.sender
        }
        given.reject([(given.rows[item], reason) for item, reason in disputed.items()])
        if disputed:
            problems.report(
                _DISPUTED,
                f"{name} lacks samples of {counted(len(disputed), 'item')} that contradict others: "
                f"{listed(list(disputed), 3)}",
                "`pipedeck rejects show NAME` says why. Correct their labels or categories, or remove one of them.",
                len(disputed),
            )
        else:
            problems.clear(_DISPUTED)
        if (given.rows or given.known) and not placement.samples:
            problems.report(
                _EMPTY,
                f"{name} is empty, since none of the items gets as far as the project",
                f"Check the filters and the checklist. `pipedeck project show {shlex.quote(name)}` may say why.",
            )
        else:
            problems.clear(_EMPTY)

    def _report(
        self, feed: ProjectFeed, placement: Placement, changes: SampleChanges, before: int, snapshot: str
    ) -> None:
        project, log = self._project, self._run.log
        with self._run.workspace.store.read() as db:
            categories = count_categories(db, project)
        left_out = {offer.item: offer for offer in feed.fresh if offer.left_out}.values()
        fresh = tally_of(sample.item_metadata for sample in (*changes.new, *changes.changed))
        fresh = replace(
            fresh, failed=fresh.failed + tally_of(offer.item_metadata for offer in left_out).failed
        )
        copies = sum(offer.run_id == self._run.assignment.run_id for offer in placement.copies)
        log.notes["project"] = asdict(
            ProjectReport(
                project.id,
                project.name,
                before,
                total(categories),
                fresh,
                copies,
                categories,
                changes.withdrawn,
                snapshot,
            )
        )
        if filtered := sum(offer.left_out == FILTERED for offer in left_out):
            log.count("filtered", filtered)
        if changes.withdrawn:
            log.count("withdrawn", changes.withdrawn)
            log.info(f"withdrew {counted(changes.withdrawn, 'sample')} that the steps no longer give")
        if changes.moved:
            log.warn(
                f"{counted(changes.moved, 'sample')} changed sides, to follow a group, a pin or the split"
            )
        if changes.new or changes.changed or changes.withdrawn:
            drawn = [
                side for side, share in self._split.shares.items() if share and self._step.category == SPLIT
            ]
            for category, labels in missing_labels(categories, drawn).items():
                log.warn(f"{category} has no sample of: {listed(labels, 20)}")
