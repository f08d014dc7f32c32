"""Kills workers, services and the database while runs deliver, then checks every reading in every target.

`python -m benchmarks.faults [--kills N] [--seed N] [--store sqlite|postgres]`
"""

import argparse
import random
import tempfile
import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import psutil
import psycopg

from benchmarks.deployment import Deployment, deployment, until
from benchmarks.fault_world import SOURCES, World
from benchmarks.measure import print_table
from console.demo.loopback import serving
from core.history.shelf import SMALL_FILES
from core.operations.admin.config import set_setting
from core.operations.authoring.editing import apply_documents
from core.operations.running.runs import list_runs, start_run
from core.service.activity import current_step
from core.service.nodes.presence import NodeRole, presence
from core.service.queue import Busy

CLUSTER_WORKERS = 3
MOST_ANSWERS = 8
EVERY_RUN = 10**7
ON_SQLITE = ("worker", "worker", "history", "service")
ON_POSTGRES = (*ON_SQLITE, "cluster worker", "database")


@dataclass(frozen=True)
class Verdict:
    readings: int
    runs: Counter[str]
    cut_in: Counter[str]
    in_history: Counter[str]
    damage: dict[str, tuple[int, int]]
    repeats: int
    left_behind: int

    @property
    def unharmed(self) -> bool:
        return not (any(map(any, self.damage.values())) or self.runs["running"] or self.left_behind)


class Trial:
    def __init__(self, site: Deployment, seed: int) -> None:
        self._site, self._workspace = site, site.workspace
        self._world, self._random = World(site.folder), random.Random(seed)
        self._struck: set[int] = set()
        self._in_history: Counter[str] = Counter()

    def run(self, faults: Sequence[str], cluster_workers: int = 0) -> Verdict:
        with serving(self._world.answer) as url:
            set_setting(self._workspace, "workers.max", str(len(SOURCES)))
            apply_documents(self._workspace, self._world.pipelines(url))
            self._world.log_readings(20)
            for _ in range(cluster_workers):
                self._site.start("worker")
            self._site.start("serve")
            for fault in faults:
                self._strike(fault)
            self._recover()
            for node in list(self._site.nodes):
                self._site.end(node)
        with suppress(TimeoutError):
            until(lambda: not self._site.left_behind(), "the end of every worker", seconds=5)
        runs = list_runs(self._workspace, None, EVERY_RUN)
        return Verdict(
            readings=len(self._world.readings),
            runs=Counter(str(run.status) for run in runs),
            cut_in=Counter(_step_of(run.error) for run in runs if run.status == "interrupted"),
            in_history=self._in_history,
            damage=self._world.damage(),
            repeats=self._world.repeats(),
            left_behind=len(self._site.left_behind()),
        )

    def _strike(self, fault: str) -> None:
        """At a random point of a run, counted in its requests so that it does not depend on the machine."""
        self._world.log_readings(self._random.randint(1, 20))
        if fault == "history":
            self._kill_at_a_new_file()
            return
        node = until(self._busy_node, "a run at work")
        answers = self._world.answers + self._random.randint(0, MOST_ANSWERS)
        with suppress(TimeoutError):
            until(lambda: self._world.answers >= answers, "the run's requests", seconds=1)
        time.sleep(self._random.uniform(0, 0.05))
        if fault == "worker":
            for worker in self._site.workers_of(node):
                with suppress(psutil.NoSuchProcess):
                    worker.kill()
        elif fault == "database":
            self._crash_database()
        elif fault == "full disk":
            self._fill_disk(node)
        else:
            victim = node if fault == "cluster worker" else self._node_of(NodeRole.SERVICE)
            arguments = self._site.nodes[victim]
            self._site.end(victim, kill=True)
            self._site.start(*arguments)

    def _kill_at_a_new_file(self) -> None:
        """As a worker writes to the history, before the store lists the file. If a merge is near, at that."""
        folder = self._workspace.history_folder(1).parent
        known = set(folder.glob("*/read_*/rows-*"))
        most = max(Counter(path.parent for path in known).values(), default=0)
        for _ in range(SMALL_FILES):
            self._world.log_readings(1)
            self._ask_for_runs()
            workers = [worker for node in self._site.nodes for worker in self._site.workers_of(node)]
            deadline = time.monotonic() + 1
            while not (new := set(folder.glob("*/read_*/rows-*")) - known) and time.monotonic() < deadline:
                pass
            # A merged file takes the number of the first that it replaces.
            is_merge = any(
                old.parent == path.parent and old.name[:14] > path.name[:14] for path in new for old in known
            )
            if is_merge or (new and most < SMALL_FILES // 2):
                for worker in workers:
                    with suppress(psutil.NoSuchProcess):
                        worker.kill()
                self._in_history["merges" if is_merge else "writes"] += 1
                return
            known |= new

    def _busy_node(self) -> psutil.Popen | None:
        self._ask_for_runs()
        for node in presence(self._workspace).nodes:
            fresh = set(node.runs) - self._struck
            if any(current_step(self._workspace.run_folder(run)) for run in fresh):
                self._struck |= fresh
                return next(each for each in self._site.nodes if each.pid == node.pid)
        return None

    def _ask_for_runs(self) -> None:
        for name in SOURCES:
            with suppress(Busy):
                start_run(self._workspace, name)

    def _node_of(self, role: NodeRole) -> psutil.Popen:
        pids = until(
            lambda: [each.pid for each in presence(self._workspace).nodes if each.role == role], role
        )
        return next(node for node in self._site.nodes if node.pid in pids)

    def _crash_database(self) -> None:
        """When one of its processes is killed, PostgreSQL kills the rest and recovers from its log."""
        with suppress(psycopg.OperationalError), psycopg.connect(str(self._workspace.store.location)) as link:
            psutil.Process(link.info.backend_pid).kill()

    def _fill_disk(self, node: psutil.Popen) -> None:
        """For a while, the node and its workers cannot write past the first bytes of any file."""
        for limit, seconds in ((self._random.choice([0, 200, 5000]), 1.5), (psutil.RLIM_INFINITY, 0)):
            for process in (node, *self._site.workers_of(node)):
                with suppress(psutil.NoSuchProcess):
                    process.rlimit(psutil.RLIMIT_FSIZE, (limit, psutil.RLIM_INFINITY))
            time.sleep(seconds)

    def _recover(self) -> None:
        """With no help but the schedule."""
        calm = self._workspace.clock.now()

        def succeeded_since(name: str) -> bool:
            runs = list_runs(self._workspace, name, 3)
            return any(run.status == "succeeded" and run.started_at > calm for run in runs)

        until(lambda: all(map(succeeded_since, SOURCES)), "the recovery")


def _step_of(error: str) -> str:
    step, named, _ = error.partition(": ")
    return step if named else "no step"


def on_store(store: str, count: int, seed: int) -> Verdict:
    choose, postgres = random.Random(seed).choice, store == "postgres"
    faults = [choose(ON_POSTGRES if postgres else ON_SQLITE) for _ in range(count)]
    for place in range(count, 0, -25):
        faults.insert(place, "full disk")
    with tempfile.TemporaryDirectory() as folder, deployment(Path(folder), postgres) as site:
        verdict = Trial(site, seed).run(faults, CLUSTER_WORKERS if postgres else 0)
    print(f"On {store}, seed {seed}: {dict(Counter(faults))}; runs {dict(verdict.runs)}")
    print(f"Interrupted in {dict(verdict.cut_in)}, and at the history's {dict(verdict.in_history)}")
    print(f"{verdict.readings:,} readings; {verdict.repeats} seen again by the HTTP target", end="; ")
    print(f"{verdict.left_behind} processes left behind\n")
    print_table(["Target", "Lost", "Doubled"], [[name, *harm] for name, harm in verdict.damage.items()])
    return verdict


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000, help="on each store")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--store", choices=["sqlite", "postgres"], action="append")
    chosen = parser.parse_args()
    verdicts = [
        on_store(store, chosen.kills, chosen.seed) for store in chosen.store or ["sqlite", "postgres"]
    ]
    raise SystemExit(0 if all(verdict.unharmed for verdict in verdicts) else "Harm was done.")
