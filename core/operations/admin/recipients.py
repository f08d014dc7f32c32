"""Mail addresses with ids, which the API's `emailRecipientUids` stand for."""

from dataclasses import dataclass

from core.activity import Subject, record
from core.errors import NotFound, RequestError, suggest
from core.pipelines.notices import check_address
from core.workspace import Workspace
from store import notices


@dataclass(frozen=True)
class Recipient:
    id: int
    address: str


def list_recipients(workspace: Workspace) -> list[Recipient]:
    with workspace.store.read() as db:
        return [Recipient(number, address) for address, number in notices.recipients(db).items()]


def add_recipient(workspace: Workspace, address: str) -> Recipient:
    """An address that is already a recipient keeps its id."""
    try:
        address = check_address(address)
    except ValueError as error:
        raise RequestError(f"{error}.") from None
    with workspace.store.write() as db:
        if address not in notices.recipients(db):
            notices.add_recipient(db, address)
            record(db, workspace, "add", Subject("recipient", address))
        return Recipient(notices.recipients(db)[address], address)


def remove_recipient(workspace: Workspace, address_or_id: str) -> Recipient:
    """Only the id goes. Pipelines hold addresses, and keep this one until they are edited."""
    known = list_recipients(workspace)
    for recipient in known:
        if address_or_id.strip() in (recipient.address, str(recipient.id)):
            with workspace.store.write() as db:
                notices.remove_recipient(db, recipient.id)
                record(db, workspace, "remove", Subject("recipient", recipient.address))
            return recipient
    hint = suggest(address_or_id, [recipient.address for recipient in known])
    raise NotFound(f"There is no recipient {address_or_id}.", hint)
