"""How many rejects a pipeline has stored."""

from core.health.rejects import RejectCount
from core.workspace import Workspace


def count_rejects(workspace: Workspace, pipeline_id: int) -> dict[str, RejectCount]:
    """By step, for the steps that have any."""
    folder = workspace.rejects_folder(pipeline_id)
    if not any(folder.glob("*/*")):
        return {}
    # Imported here, so that a service whose pipelines reject nothing never loads pyarrow.
    from core.health.reject_files import count_stored

    return count_stored(folder)
