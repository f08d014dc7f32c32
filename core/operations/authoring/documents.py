"""Pipelines as text, and the JSON Schemas from which a form for their settings is made."""

from typing import Any

from pydantic import BaseModel

from core.health.policy import HealthPolicy
from core.pipelines.definition import Definition
from core.pipelines.files import read_file, read_value, write_yaml
from core.pipelines.notices import Email, Notices

__all__ = ["read_file", "read_value", "settings_schemas", "write_yaml"]


def settings_schemas() -> dict[str, dict[str, Any]]:
    models: dict[str, type[BaseModel]] = {
        "pipeline": Definition,
        "health": HealthPolicy,
        "notify": Notices,
        "email": Email,
    }
    return {section: model.model_json_schema() for section, model in models.items()}
