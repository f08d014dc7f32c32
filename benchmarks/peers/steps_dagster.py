"""Three empty steps as a Dagster job, recorded in DAGSTER_HOME. Prints each run's seconds as JSON."""

import json
import sys
import time

from dagster import DagsterInstance, job, op


@op
def one():
    return 1


@op
def onward(number):
    return number


@job
def three_steps():
    onward(onward(one()))


def timed(instance):
    started = time.perf_counter()
    result = three_steps.execute_in_process(
        {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}, instance=instance
    )
    seconds = time.perf_counter() - started
    if result.output_for_node("onward_2") != 1:
        sys.exit("Dagster gave another result.")
    return seconds


with DagsterInstance.get() as persistent:
    print(json.dumps([timed(persistent) for _ in range(int(sys.argv[1]))]))
