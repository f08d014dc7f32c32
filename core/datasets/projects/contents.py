"""A project while it is being changed. Its files are kept once each, under their digests."""

import os
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from copy import copy
from pathlib import Path

from sqlmodel import Session

from core.datasets.catalog import content_path, project_folder
from core.datasets.copies import place
from core.datasets.projects.placement import Placement
from core.errors import NotFound
from core.system.disk import locked, sync_disk
from core.system.privacy import private_folder
from core.workspace import Workspace
from store import projects
from store.projects import SampleOffer
from store.tables.projects import ProjectRow

WITHDRAWN, REMOVED = "is no longer given", "was removed by hand"
"""Two of the reasons why an offer is left out."""


class Contents:
    """Change `offers`, place them, and `save`."""

    def __init__(self, workspace: Workspace, project_id: int) -> None:
        self._workspace, self._id = workspace, project_id
        with workspace.store.read() as db:
            self.offers = projects.offers(db, project_id)
            self.samples = {sample.digest: sample for sample in projects.samples(db, project_id)}
        self._saved = {offer.id: copy(offer) for offer in self.offers}

    def path_of(self, digest: str) -> str:
        return content_path(self._workspace, self._id, digest)

    def has(self, digest: str) -> bool:
        return digest in self.samples or os.access(self.path_of(digest), os.F_OK)

    def store(self, sources: Mapping[str, str]) -> None:
        """A file under its digest is trusted for good, so it gets that name only once it is on the disk."""
        if not sources:
            return
        aside, folder = uuid.uuid4().hex, project_folder(self._workspace, self._id)
        for prefix in {digest[:2] for digest in sources}:
            private_folder(folder / prefix)
        for digest, source in sources.items():
            place(source, f"{self.path_of(digest)}.{aside}", self._workspace.home)
        sync_disk(folder)
        for digest in sources:
            os.rename(f"{self.path_of(digest)}.{aside}", self.path_of(digest))  # noqa: PTH104
        sync_disk(folder)

    def save(self, db: Session, placement: Placement) -> ProjectRow:
        """In one transaction, so that nobody sees old and new samples mixed."""
        if (project := projects.by_id(db, self._id)) is None:
            raise NotFound("The project was removed while the run fed it.", "Run it again.")
        standing = {offer.id for offer in self.offers}
        projects.remove_offers(db, [offer for id, offer in self._saved.items() if id not in standing])
        projects.save_offers(
            db, self._id, [offer for offer in self.offers if offer != self._saved.get(offer.id)]
        )
        added = [sample for digest, sample in placement.samples.items() if sample != self.samples.get(digest)]
        ended = [sample for digest, sample in self.samples.items() if sample != placement.samples.get(digest)]
        if added or ended:
            project.revision += 1
            projects.change_samples(db, project, added, ended)
        return project


def withdraw(offer: SampleOffer, reason: str = WITHDRAWN) -> None:
    """It is remembered only so that it returns to its side."""
    offer.left_out, offer.label, offer.item_metadata = reason, "", {}


@contextmanager
def project_locked(workspace: Workspace, project_id: int) -> Iterator[None]:
    """Pipelines and people take turns, or one would delete a file that another is about to name."""
    with locked(private_folder(project_folder(workspace, project_id))):
        yield


def drop_unused_content(workspace: Workspace, project_id: int) -> None:
    """Call with the project locked."""
    with workspace.store.write() as db:
        projects.forget_old_samples(db, project_id)
    with workspace.store.read() as db:
        needed = projects.needed_digests(db, project_id)
    for folder, _, names in os.walk(project_folder(workspace, project_id)):
        for name in set(names) - needed:
            Path(folder, name).unlink()
