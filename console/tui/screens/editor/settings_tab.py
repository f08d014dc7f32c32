"""The form for all of a pipeline but its steps. The questions come from the pipeline's own model."""

from dataclasses import replace
from functools import cache

from console.tui.widgets.questions import Question, questions
from core.operations.authoring.documents import settings_schemas

_PLACED_ELSEWHERE = ("nightly_resync", "health", "notify", "steps", "imported")
_SCHEMAS = settings_schemas()
RESYNC = Question(
    ("nightly_resync",),
    _SCHEMAS["pipeline"]["properties"]["nightly_resync"]["description"],
    choices={"off": False, "1d": True, "3d": "3d", "7d": "7d", "30d": "30d"},
    default=False,
)


@cache
def settings_questions() -> list[Question | str]:
    own = {asked.key: asked for asked in questions(_SCHEMAS["pipeline"])}
    health = questions(_SCHEMAS["health"], ("health",))
    mail = questions(_SCHEMAS["email"], ("notify", "email"))
    hooks = [asked for asked in questions(_SCHEMAS["notify"], ("notify",)) if asked.key != "email"]
    return [
        "Pipeline",
        *(own.pop(name) for name in ("name", "description", "tags")),
        "Schedule",
        replace(own.pop("every"), default="1d"),
        own.pop("cron"),
        RESYNC,
        "Health",
        *(replace(asked, default="automatic") if asked.default is None else asked for asked in health),
        "Notifications",
        *(replace(asked, label=f"Mail {asked.key}") for asked in mail),
        *hooks,
        own.pop("alarms"),
        "Limits",
        *(asked for name, asked in own.items() if name not in _PLACED_ELSEWHERE),
    ]
