"""The routes for sensors: their latest values and readings, their alarms and the report."""

from typing import Annotated, Literal

from fastapi import APIRouter, Path, Query, Response
from pydantic import ConfigDict

from console.api.access import Caller, Served
from console.api.body import LARGEST_ID
from console.api.pipelines import answer, answers
from console.api.shapes import ApiReply, ApiShape, Time
from core.operations.admin.keys import KeyScope
from core.operations.moments import optional_moment, parse_moment
from core.operations.sensors import alarms
from core.operations.sensors.listing import Condition, choose_sensor, list_sensors

routes = APIRouter()

_TIME = "A time such as 2026-03-01T14:30Z, a date in the workspace's zone, or 7d for seven days ago."
Pattern = Annotated[str | None, Query(max_length=200, description="A name, with * and ? if you like.")]
PipelineId = Annotated[int | None, Query(alias="pipelineId", ge=0, le=LARGEST_ID)]
Since = Annotated[str, Query(alias="from", description=_TIME, examples=["7d"])]
Until = Annotated[str, Query(alias="to", description=f"{_TIME} It is left out.")]


class _Copied(ApiShape):
    model_config = ConfigDict(from_attributes=True)


class ApiSensor(_Copied):
    sensor: str
    pipeline: str
    pipeline_id: int
    step: str
    time: Time | None = None
    value: float | None = None
    unit: str | None = None
    state: Condition


class ApiReading(_Copied):
    time: Time
    value: float | None = None
    unit: str | None = None
    raw: float | None = None
    flag: int
    note: str | None = None


class ApiAlarm(_Copied):
    id: int
    sensor: str
    pipeline: str
    pipeline_id: int
    level: Literal["warning", "critical"]
    side: Literal["above", "below"]
    since: Time
    until: Time | None = None
    value: float
    peak_at: Time
    limit: float
    unit: str | None = None
    active: bool
    acknowledged: bool
    note: str | None = None


class ApiGap(_Copied):
    since: Time
    until: Time
    missing: int


class ApiSensorReport(_Copied):
    sensor: str
    pipeline: str
    unit: str | None = None
    expected: int
    received: int
    valid: int
    lowest: float | None = None
    highest: float | None = None
    alarms: int
    gaps: list[ApiGap]


class ApiSensors(ApiReply):
    sensors: list[ApiSensor]


class ApiReadings(ApiReply):
    sensor: ApiSensor
    readings: list[ApiReading]


class ApiAlarms(ApiReply):
    alarms: list[ApiAlarm]


class ApiReport(ApiReply):
    sensors: list[ApiSensorReport]


@routes.get("/sensors", responses=answers(ApiSensors))
def list_latest_values(
    workspace: Served, caller: Caller, pattern: Pattern = None, pipeline_id: PipelineId = None
) -> Response:
    """Each sensor's latest value and state, worst first."""
    found = (each for each in list_sensors(workspace, pattern) if caller.covers(each.pipeline_id))
    wanted = (each for each in found if pipeline_id in (None, each.pipeline_id))
    return answer(ApiSensors(sensors=list(map(ApiSensor.model_validate, wanted))))


@routes.get("/readings", responses=answers(ApiReadings))
def list_readings(
    workspace: Served,
    caller: Caller,
    sensor: Annotated[str, Query(max_length=500)],
    since: Since,
    until: Annotated[str | None, Query(alias="to", description=f"{_TIME} It is left out.")] = None,
    pipeline_id: PipelineId = None,
    step: str | None = None,
) -> Response:
    """One sensor's readings."""
    from core.operations.sensors import readings

    known = [each for each in list_sensors(workspace) if caller.covers(each.pipeline_id)]
    chosen = choose_sensor(
        [each for each in known if pipeline_id in (None, each.pipeline_id) and step in (None, each.step)],
        sensor,
    )
    end = optional_moment(workspace, until)
    found = readings.list_readings(workspace, chosen, parse_moment(workspace, since), end)
    return answer(
        ApiReadings(
            sensor=ApiSensor.model_validate(chosen), readings=list(map(ApiReading.model_validate, found))
        )
    )


@routes.get("/alarms", responses=answers(ApiAlarms))
def list_alarms(
    workspace: Served,
    caller: Caller,
    since: Annotated[
        str | None, Query(alias="from", description=f"For the settled ones too. {_TIME}")
    ] = None,
) -> Response:
    """The alarms that are active or not yet acknowledged."""
    found = alarms.list_alarms(workspace, optional_moment(workspace, since))
    return answer(
        ApiAlarms(alarms=[ApiAlarm.model_validate(each) for each in found if caller.covers(each.pipeline_id)])
    )


@routes.post("/alarms/{alarmId}/ack", responses=answers(ApiAlarms))
def acknowledge_alarm(
    workspace: Served,
    caller: Caller,
    alarm_id: Annotated[int, Path(alias="alarmId", ge=0, le=LARGEST_ID, examples=[1])],
    note: str | None = None,
) -> Response:
    """Needs a key that may run the alarm's pipeline."""
    caller.require(KeyScope.RUN, alarms.get_alarm(workspace, alarm_id).pipeline_id)
    done = alarms.acknowledge_alarms(workspace, [alarm_id], note)
    return answer(ApiAlarms(alarms=list(map(ApiAlarm.model_validate, done))))


@routes.get("/report", responses=answers(ApiReport))
def report(
    workspace: Served,
    caller: Caller,
    since: Since,
    until: Until = "now",
    pattern: Pattern = None,
    pipeline_id: PipelineId = None,
) -> Response:
    """Each sensor's expected, received and valid readings, its gaps, its extremes and its alarms."""
    from core.operations.sensors.reports import make_report

    found = make_report(
        workspace,
        parse_moment(workspace, since),
        parse_moment(workspace, until),
        pattern,
        covers=lambda each: caller.covers(each) and pipeline_id in (None, each),
    )
    return answer(ApiReport(sensors=list(map(ApiSensorReport.model_validate, found))))
