"""All tables at once, for migrating and copying. Everything else imports only its own area, to start fast."""

import importlib
import pkgutil

from sqlalchemy import MetaData
from sqlmodel import SQLModel

import store.tables


def all_tables() -> MetaData:
    for module in pkgutil.iter_modules(store.tables.__path__, "store.tables."):
        importlib.import_module(module.name)
    return SQLModel.metadata
