"""Queries on users' own presets."""

from sqlmodel import Session, select

from store.tables.presets import PresetRow


def by_name(db: Session, name: str) -> PresetRow | None:
    return db.get(PresetRow, name)


def names(db: Session) -> list[str]:
    return list(db.exec(select(PresetRow.name)))


def save(db: Session, name: str, text: str) -> None:
    db.merge(PresetRow(name=name, text=text))
    db.flush()
