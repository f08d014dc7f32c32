"""Three empty steps as a Prefect flow: `serve` serves it, and a number runs it and prints the seconds."""

import json
import sys
import time

from prefect import flow, task
from prefect.deployments import run_deployment


@task
def onward(number):
    return number


@flow(name="three-steps")
def three_steps():
    if onward(onward(onward(1))) != 1:
        raise ValueError("Prefect gave another result.")


def timed():
    started = time.perf_counter()
    state = run_deployment("three-steps/served", poll_interval=0.05, timeout=120).state
    if not state.is_completed():
        sys.exit(f"The run ended as {state}.")
    return time.perf_counter() - started


if __name__ == "__main__":
    if sys.argv[1] == "serve":
        three_steps.serve("served")
    else:
        print(json.dumps([timed() for _ in range(int(sys.argv[1]))]))
