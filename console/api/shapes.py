"""What the API answers. The names and types are those of Edge Impulse's pipeline API, and a few more."""

from datetime import UTC, datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema
from pydantic.alias_generators import to_camel

from core.engine.reports import RunStatus, Trigger
from core.health.assess import Status


def _in_milliseconds(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


Time = Annotated[
    datetime, PlainSerializer(_in_milliseconds), WithJsonSchema({"type": "string", "format": "date-time"})
]
WhenToEmail = Literal["always", "on_new_data", "never"]
JobStatus = Literal["waiting", "created", "started", "finished", "failed"]


def _wire_name(name: str) -> str:
    return to_camel(name).replace("ChecklistOk", "ChecklistOK")


class Shape(BaseModel):
    model_config = ConfigDict(alias_generator=_wire_name, validate_by_name=True, defer_build=True)


class Summary(Shape):
    started_count: int
    succeeded_count: int
    finished_count: int
    total_file_count: int
    total_time_spent_seconds: int


class Job(Shape):
    """One step of one run. Files are counted in items or rows, and nothing is downloaded."""

    id: int
    organization_id: int
    name: str
    created: Time
    in_progress: bool
    status: JobStatus
    transform_job_status: JobStatus
    upload_job_status: JobStatus
    upload_type: Literal["dataset", "project"]
    category: str
    operates_on: str
    transformation_parallel: int
    transformation_block_id: int | None = None
    transformation_block_name: str | None = None
    transformation_summary: Summary
    total_download_file_count: int
    total_download_file_size: int = 0
    total_download_file_size_string: str = "0 B"
    total_upload_file_count: int
    total_time_spent_seconds: int
    total_time_spent_string: str
    pipeline_id: int | None = None
    pipeline_name: str | None = None
    pipeline_run_id: int
    pipeline_step: int


class Step(Shape):
    """A step as it was given: Edge Impulse's step JSON, or one of pipedeck's own with `use`."""

    model_config = ConfigDict(extra="allow")

    name: str


class RunStep(Step):
    status: JobStatus
    transformation_job: Job | None = None


class Counts(Shape):
    item_count: int
    item_count_checklist_ok: int
    item_count_checklist_failed: int


class Run(Shape):
    id: int
    steps: list[RunStep]
    created: Time
    finished: Time | None = None
    item_count_before: Counts | None = None
    item_count_after: Counts | None = None
    status: RunStatus
    trigger: Trigger
    started: Time | None = None
    new: int
    changed: int
    rejected: int
    error: str | None = None


class FedDataset(Shape):
    dataset: str
    dataset_link: str = ""
    item_count: int
    item_count_checklist_ok: int
    item_count_checklist_error: int


class FedProject(Shape):
    id: int
    name: str
    project_link: str = ""
    item_count: int


class Health(Shape):
    id: int
    name: str
    health: Status
    reason: str
    consecutive_failures: int
    last_success: Time | None = None
    stale_at: Time | None = None
    next_run: Time | None = None


class Pipeline(Health):
    description: str
    steps: list[Step]
    created: Time
    interval_str: str | None = None
    email_recipient_uids: list[int]
    when_to_email: WhenToEmail
    notification_webhook: str | None = None
    feeding_into_dataset: FedDataset | None = None
    feeding_into_project: FedProject | None = None
    current_run: Run | None = None
    last_run: Run | None = None
    settings: dict[str, Any] = Field(description="The other keys of its pipeline file.")


class Reply(Shape):
    success: bool = True


class Failure(Shape):
    success: Literal[False] = False
    error: str


class Created(Reply):
    id: int


class OnePipeline(Reply):
    pipeline: Pipeline


class Pipelines(Reply):
    pipelines: list[Pipeline]


class OneRun(Reply):
    error: str | None = None
    pipeline_run: Run


class AllHealth(Reply):
    service_alive: bool
    pipelines: list[Health]
