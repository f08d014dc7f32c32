import random
from datetime import UTC, datetime

import pytest

from core.engine.reports import RejectCount, StepReport
from core.health.rejects import RejectTally


def first_alarm(use, runs, repeats=False):
    """The number of the run, each as rows and rejects, that makes a problem. `repeats` are the same rows each time."""
    tally, stored = RejectTally(), 0
    for number, (rows, rejected) in enumerate(runs, 1):
        stored = rejected if repeats else stored + rejected
        report = StepReport("step", use, ["source"], rows_in=rows, rejected=rejected, sifts=use == "check")
        tally = RejectTally.load(
            tally.after_run(report, RejectCount(stored, stored), None, datetime.now(UTC)).dump()
        )
        if tally.since:
            return number
    return None


@pytest.mark.parametrize("rows", [1, 10, 400])
def test_a_check_that_sets_aside_three_percent_is_quiet_for_a_month_of_polls(rows):
    chance = random.Random(rows)
    runs = [(rows, sum(chance.random() < 0.03 for _ in range(rows))) for _ in range(30 * 96)]
    assert first_alarm("check", runs) is None


@pytest.mark.parametrize(
    ("use", "runs", "alarm"),
    [
        ("check", [(100_000, 0), *[(10, 10)] * 9], 2),
        ("check", [(1, 1)] * 9, 5),
        ("block", [(1, 1)] * 9, 3),
        ("check", [(10, 3)] * 9, 3),
        ("write_sql", [(1000, 1)] * 9, 5),
        ("write_sql", [(40, 1), (40, 0), (40, 0), (40, 0)] * 9, 17),
        ("write_sql", [(40, 1), *[(40, 0)] * 9] * 9, None),
        ("block", [(5, 1), (0, 0), (0, 0), (0, 0), (0, 0), (0, 0)] * 9, 25),
    ],
)
def test_small_runs_are_judged_together(use, runs, alarm):
    assert first_alarm(use, runs) == alarm


def test_rows_that_a_whole_source_gives_again_count_once():
    assert first_alarm("compute", [(6, 1)] * 30, repeats=True) is None
    assert first_alarm("compute", [(15, 15)], repeats=True) == 1
