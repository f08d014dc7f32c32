"""Queries on settings and secrets."""

from collections.abc import Sequence
from datetime import datetime

from sqlmodel import Session, col, delete, select

from store.tables.settings import SecretRow, SettingRow
from store.upsert import upsert

_VALUES = select(SettingRow.key, SettingRow.value)


def values(db: Session) -> dict[str, str]:
    return dict(db.exec(_VALUES).all())


def save_value(db: Session, key: str, value: str) -> None:
    upsert(db, SettingRow, [{"key": key, "value": value}])


def remove_value(db: Session, key: str) -> None:
    db.exec(delete(SettingRow).where(col(SettingRow.key) == key))


def secrets(db: Session) -> Sequence[SecretRow]:
    return db.exec(select(SecretRow).order_by(SecretRow.name)).all()


def secret(db: Session, name: str) -> SecretRow | None:
    return db.get(SecretRow, name)


def save_secret(db: Session, name: str, token: str, now: datetime) -> None:
    db.merge(SecretRow(name=name, token=token, updated_at=now))
