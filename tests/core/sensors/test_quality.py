import json
import os
import subprocess
from pathlib import Path

import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from core.sensors.quality import flags
from core.sensors.quality.rules import QualityRule

CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
ORACLE = CACHE / "pipedeck-test-servers-qartod/bin/python"
_ = None


def flags_of(values, seconds=60, times=None, **rule):
    """The sensor stands between two others, which must make no difference."""
    times = times or [number * seconds for number in range(len(values))]
    channels = pa.array([0] * 3 + [1] * len(values) + [2] * 3)
    numbers = pa.array([5, 5, 5, *values, 900, 5, 5], pa.float64())
    sample = flags.OrderedReadings(
        channels, pa.array([time * 10**6 for time in [0, 1, 2, *times, 0, 1, 2]]), numbers, numbers
    )
    verdicts = flags.judge(QualityRule(**rule), sample, lambda limit: pa.scalar(limit, pa.float64()))
    return flags.flags_and_notes(verdicts, numbers)[0].to_pylist()[3:-3]


@pytest.mark.parametrize(
    ("rule", "values", "expected"),
    [
        ({"range": {"fail": [0, 10], "suspect": [2, 8]}}, [-1, 0, 1, 2, 8, 9, 10, 11, _], "433113349"),
        ({"range": [0, None]}, [-1, 0, 1e9], "411"),
        ({"spike": {"suspect": 1, "fail": 6}}, [10, 10, 20, 10, 10, 12, 10, 10], "23431312"),
        ({"spike": 1, "spike_method": "differential"}, [10, 10, 10, 20, 20, 20], "211112"),
        ({"spike": {"suspect": 1, "fail": 6}}, [10, 10, _, 20, 10, 10], "229232"),
        ({"rate": {"suspect": "1/s", "fail": "240/m"}}, [0, 60, 180, 480, _, 9000], "113491"),
        ({"flat_for": {"suspect": "2m", "fail": "4m"}}, [1, 5, 5, 5, 5, 5, 6], "1113341"),
        ({"range": [0, 99], "spike": 50}, [1, 2, 3], "111"),
    ],
)
def test_known_vectors(rule, values, expected):
    assert "".join(map(str, flags_of(values, **rule))) == expected


def test_the_flat_line_test_differs_from_ioos_qc_where_that_is_odd():
    assert flags_of([1, _, _, 4, 7], flat_for="2m", tolerance=0.01) == [1, 9, 9, 1, 1]
    assert flags_of([1, 2, 2], flat_for="30s", tolerance=0.01) == [1, 1, 1]
    assert flags_of([5, 5, _, 5, 5], flat_for="3m") == [1, 1, 9, 3, 3]
    # The window is one of time, so a burst of readings does not fill it.
    assert flags_of([5] * 6, times=[0, 1, 2, 3, 60, 120], flat_for="2m") == [1, 1, 1, 1, 1, 3]


@pytest.mark.parametrize("hole", [[_], [_, _]])
def test_a_stuck_sensor_stays_flagged_after_missing_readings(hole):
    assert flags_of([5] * 4 + hole + [5] * 5, flat_for="3m")[-5:] == [3] * 5


@pytest.fixture(scope="module")
def ioos_qc():
    if not ORACLE.exists():
        pytest.skip("ioos_qc is not installed; .ci/run installs it")
    script = Path(__file__).parents[2] / "support/qartod_oracle.py"
    with subprocess.Popen(
        [ORACLE, "-I", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as oracle:

        def ask(**question):
            print(json.dumps(question), file=oracle.stdin, flush=True)
            return json.loads(oracle.stdout.readline())

        yield ask


QUARTERS = st.integers(0, 40).map(lambda number: number / 4)
"""Exact in binary, so that a value on a threshold is on it for both."""
STEPS = st.sampled_from([0, 0, 0, 0, 0.25, -0.25, 1, -3, 8])


@settings(max_examples=250)
@given(
    data=st.data(),
    seconds=st.sampled_from([1, 64, 1024, 65536]),
    steps=st.lists(STEPS, min_size=3, max_size=40),
)
def test_flags_equal_those_of_ioos_qc_on_evenly_spaced_readings(ioos_qc, data, seconds, steps):
    values = [5 + sum(steps[: number + 1]) for number in range(len(steps))]
    chosen = data.draw(st.sets(st.sampled_from(["range", "spike", "rate", "flat"]), min_size=1))
    rule, tests = {}, []

    def thresholds(numbers):
        return sorted(data.draw(st.tuples(numbers, numbers)))

    if "range" in chosen:
        low, inner_low, inner_high, high = sorted(data.draw(st.tuples(*[QUARTERS] * 4)))
        rule["range"] = {"fail": [low, high], "suspect": [inner_low, inner_high]}
        tests.append(
            ("gross_range_test", {"fail_span": [low, high], "suspect_span": [inner_low, inner_high]})
        )
    if "spike" in chosen:
        (suspect, fail), method = (
            thresholds(QUARTERS.filter(bool)),
            data.draw(st.sampled_from(["average", "differential"])),
        )
        rule |= {"spike": {"suspect": suspect, "fail": fail}, "spike_method": method}
        tests.append(("spike_test", {"suspect_threshold": suspect, "fail_threshold": fail, "method": method}))
    if "rate" in chosen:
        suspect, fail = thresholds(QUARTERS.filter(bool))
        rule["rate"] = {"suspect": f"{suspect}/{seconds}s", "fail": f"{fail}/{seconds}s"}
        tests.append(
            ("rate_of_change_test", {"threshold": suspect / seconds, "fail_threshold": fail / seconds})
        )
    if "flat" in chosen:
        (suspect, fail), tolerance = (
            thresholds(st.integers(seconds, 9 * seconds)),
            data.draw(QUARTERS.filter(bool)),
        )
        rule |= {"flat_for": {"suspect": f"{suspect}s", "fail": f"{fail}s"}, "tolerance": tolerance}
        tests.append(
            ("flat_line_test", {"suspect_threshold": suspect, "fail_threshold": fail, "tolerance": tolerance})
        )
    else:
        for place in data.draw(st.sets(st.integers(0, len(values) - 1), max_size=3)):
            values[place] = None

    assert flags_of(values, seconds, **rule) == ioos_qc(values=values, seconds=seconds, tests=tests)
