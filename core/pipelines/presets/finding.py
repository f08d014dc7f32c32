"""Finds a preset by its name. A user's own takes the place of one that comes with pipedeck."""

from functools import lru_cache
from importlib.resources import files

from sqlmodel import Session

from core.errors import NotFound, suggest
from core.pipelines.files import read_value
from core.pipelines.presets.model import Preset
from store import presets

_SHIPPED = files(__package__) / "shipped"


def preset_names(db: Session) -> list[str]:
    shipped = (file.name.removesuffix(".yaml") for file in _SHIPPED.iterdir())
    return sorted({*shipped, *presets.names(db)})


def preset_text(db: Session, name: str) -> str:
    if name not in (names := preset_names(db)):
        raise NotFound(
            f"There is no preset {name!a}.", suggest(name, names) or "`pipedeck presets` lists them."
        )
    own = presets.by_name(db, name)
    return own.text if own else (_SHIPPED / f"{name}.yaml").read_text("utf-8")


def find_preset(db: Session, name: str) -> Preset:
    return _parsed(preset_text(db, name))


@lru_cache(maxsize=64)
def _parsed(text: str) -> Preset:
    return Preset.model_validate(read_value(text, "the preset"))
