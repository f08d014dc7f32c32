"""What the API answers. The names and types are those of Edge Impulse's pipeline API, and a few more."""

from datetime import datetime
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, PlainSerializer, WithJsonSchema
from pydantic.alias_generators import to_camel

from core.clock import iso_milliseconds
from core.operations.values import RunStatus, Status, Trigger

Time = Annotated[
    datetime, PlainSerializer(iso_milliseconds), WithJsonSchema({"type": "string", "format": "date-time"})
]
WhenToEmail = Literal["always", "on_new_data", "never"]
JobStatus = Literal["waiting", "created", "started", "finished", "failed"]


def _wire_name(name: str) -> str:
    return to_camel(name).replace("ChecklistOk", "ChecklistOK")


class ApiShape(BaseModel):
    model_config = ConfigDict(alias_generator=_wire_name, validate_by_name=True, defer_build=True)

    def __init_subclass__(cls) -> None:
        """OpenAPI, and the clients made from it, know `ApiRun` as `Run`."""
        super().__init_subclass__()
        cls.__name__ = cls.__qualname__ = cls.__name__.removeprefix("Api")


class ApiSummary(ApiShape):
    started_count: int
    succeeded_count: int
    finished_count: int
    total_file_count: int
    total_time_spent_seconds: int


class ApiJob(ApiShape):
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
    transformation_summary: ApiSummary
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


class ApiStep(ApiShape):
    """A step as it was given: Edge Impulse's step JSON, or one of pipedeck's own with `use`."""

    model_config = ConfigDict(extra="allow")

    name: str


class ApiRunStep(ApiStep):
    status: JobStatus
    transformation_job: ApiJob | None = None


class ApiCounts(ApiShape):
    item_count: int
    item_count_checklist_ok: int
    item_count_checklist_failed: int


class ApiRun(ApiShape):
    id: int
    steps: list[ApiRunStep]
    created: Time
    finished: Time | None = None
    item_count_before: ApiCounts | None = None
    item_count_after: ApiCounts | None = None
    status: RunStatus
    trigger: Trigger
    started: Time | None = None
    new: int
    changed: int
    rejected: int
    error: str | None = None


class ApiFedDataset(ApiShape):
    dataset: str
    dataset_link: str = ""
    item_count: int
    item_count_checklist_ok: int
    item_count_checklist_error: int


class ApiFedProject(ApiShape):
    id: int
    name: str
    project_link: str = ""
    item_count: int


class ApiProblem(ApiShape):
    name: str
    message: str
    hint: str
    since: Time
    step: str | None = None
    series: str | None = None
    count: int


class ApiHealth(ApiShape):
    id: int
    name: str
    health: Status
    reason: str
    problems: list[ApiProblem]
    rejects: int
    consecutive_failures: int
    last_success: Time | None = None
    stale_at: Time | None = None
    next_run: Time | None = None


class ApiPipeline(ApiHealth):
    description: str
    steps: list[ApiStep]
    created: Time
    interval_str: str | None = None
    email_recipient_uids: list[int]
    when_to_email: WhenToEmail
    notification_webhook: str | None = None
    feeding_into_dataset: ApiFedDataset | None = None
    feeding_into_project: ApiFedProject | None = None
    current_run: ApiRun | None = None
    last_run: ApiRun | None = None
    settings: dict[str, Any] = Field(description="The other keys of its pipeline file.")


class ApiReply(ApiShape):
    success: bool = True


class ApiFailure(ApiShape):
    success: Literal[False] = False
    error: str


class ApiCreated(ApiReply):
    id: int


class ApiOnePipeline(ApiReply):
    pipeline: ApiPipeline


class ApiPipelines(ApiReply):
    pipelines: list[ApiPipeline]


class ApiOneRun(ApiReply):
    error: str | None = None
    pipeline_run: ApiRun


class ApiAllHealth(ApiReply):
    service_alive: bool
    pipelines: list[ApiHealth]
