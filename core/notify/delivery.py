"""Sends what is in the outbox, and the heartbeat. A failure is written on the notice, and never reaches the run."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

from core.errors import PipedeckError, explain
from core.notify.incidents import bring_up_to_date, close_deserted
from core.notify.outbox import NEVER, Channel, TurnedDown, Undeliverable
from core.secrets.scrubber import Scrubber
from core.templates import SECRET, render_url
from core.workspace import Workspace
from store import incidents, notices
from store.tables.notices import NoticeRow

CLAIM = timedelta(minutes=3)
MAIL_CLAIM = timedelta(minutes=12)
"""Longer than any attempt. A notice whose sender died is tried again after this."""
SOONEST_RETRY, LATEST_RETRY = timedelta(seconds=5), timedelta(minutes=15)
_ADDRESSES_AT_ONCE = 4


def deliver_due(
    workspace: Workspace, at_once: bool = False, channels: Collection[str] = tuple(Channel)
) -> None:
    """Try each notice whose time has come; `at_once`, also those that wait to gather or to be retried."""
    now = workspace.clock.now()
    with workspace.store.read() as db:
        deserted = incidents.deserted(db)
    if deserted:
        with workspace.store.write() as db:
            close_deserted(db, workspace)
    with workspace.store.read() as db:
        due = notices.sendable(db, now, None if at_once else now, channels)
    by_address = defaultdict(list)
    for notice_id, address in due:
        by_address[address].append(notice_id)
    if by_address:
        with ThreadPoolExecutor(_ADDRESSES_AT_ONCE, "notify") as pool:
            list(pool.map(partial(_deliver_in_order, workspace), by_address.values()))


def send(workspace: Workspace, notice: NoticeRow) -> str:
    """Make one attempt and return the other side's answer."""
    # Imported here, as most runs send nothing and every one of them asks.
    with revealing(workspace) as secret:
        if notice.channel == Channel.MAIL:
            from core.notify import mail

            return mail.send(workspace.settings(), notice, secret)
        from core.notify import services, webhook

        address = render_url(notice.address, lambda name: secret(name.removeprefix(SECRET))).strip()
        if services.is_service(address):
            return services.send(address, notice)
        return webhook.post(notice, secret)


@contextmanager
def revealing(workspace: Workspace) -> Iterator[Callable[[str], str]]:
    """Gives secrets by name. Whatever then goes wrong becomes a PipedeckError that holds none of them."""
    from core.secrets import vault

    scrub = Scrubber()

    def secret(name: str) -> str:
        value = vault.reveal(workspace, name)
        scrub.add(value)
        return value

    try:
        yield secret
    except Exception as error:
        failure = explain(error)
        kind = type(failure) if isinstance(failure, Undeliverable) else PipedeckError
        raise kind(scrub(failure.message), scrub(failure.hint)) from None


def _deliver_in_order(workspace: Workspace, notice_ids: list[int]) -> None:
    for notice_id in notice_ids:
        now = workspace.clock.now()
        with workspace.store.write() as db:
            if notice := notices.claim(db, notice_id, now, now + CLAIM):
                bring_up_to_date(db, workspace, notice)
                if notice.channel == Channel.MAIL:
                    notice.claimed_until = now + MAIL_CLAIM
        if notice is None or not _attempt(workspace, notice):
            return


def _attempt(workspace: Workspace, notice: NoticeRow) -> bool:
    """Send the notice and record how it went. Return whether its address could be reached."""
    try:
        send(workspace, notice)
    except PipedeckError as error:
        now, reason = workspace.clock.now(), error.with_hint
        retry_at = now + min(max((now - notice.created_at) / 10, SOONEST_RETRY), LATEST_RETRY)
        if isinstance(error, TurnedDown):
            retry_at = NEVER
        with workspace.store.write() as db:
            notices.mark_failed(db, notice.id, reason, retry_at)
            if not isinstance(error, Undeliverable):
                notices.postpone(db, notice.address, reason, now, retry_at)
        return isinstance(error, Undeliverable)
    with workspace.store.write() as db:
        notices.mark_delivered(db, notice.id, workspace.clock.now())
    return True


def beat(workspace: Workspace) -> str | None:
    """Tell an outside monitor that the service lives. No outbox: a late beat would vouch for a time that is past."""
    if not (url := workspace.settings().heartbeat_url):
        return None
    from core.notify import webhook

    try:
        with revealing(workspace) as secret:
            return webhook.call(url, secret, {})
    except PipedeckError as error:
        raise PipedeckError(f"The heartbeat did not arrive: {error.message}", error.hint) from None
