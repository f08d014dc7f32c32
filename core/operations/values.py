"""The values that operations take and give, where a lower layer defines them. Importing this loads no engine."""

# ruff: noqa: F401
# mypy: implicit-reexport
from core.datasets.reports import CheckTally, RuleTally, RunReport
from core.engine.records.log import LogLevel, LogLine
from core.engine.reports import RunStatus, StepReport, StepStatus, Trigger
from core.health.problems import Status
from core.health.records import RunSummary
from core.notify.messages import ORGANIZATION_ID
from core.pipelines.definition import Document
from core.pipelines.problems import Mistake
from core.service.nodes.presence import NodeInfo, Presence
from core.service.queue import HOLD_HINT, Busy
from core.tables.window import Window
