from tests.support.databases import postgres_url  # noqa: F401
from tests.support.stores import postgres_workspace, workspace  # noqa: F401
