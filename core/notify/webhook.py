"""Posts a notice, or calls an address, through the one HTTP client."""

import time
from collections.abc import Callable
from dataclasses import replace
from datetime import timedelta

from pydantic import ByteSize, ValidationError

from core.connections.http import messages
from core.connections.http.addresses import shown
from core.connections.http.client import Caller, Client
from core.connections.http.settings import ClientSettings, RequestSettings
from core.connections.http.stand_ins import is_page_for_people
from core.errors import PipedeckError
from core.notify.chat import shaped_for
from core.notify.outbox import Undeliverable
from core.secrets.scrubber import Scrubber
from store.tables.notices import NoticeRow

# The outbox does the retrying.
_LIMITS = ClientSettings(retries=0, request_timeout=timedelta(seconds=10), max_size=ByteSize(5_000_000))
_ABOUT_THE_BODY = (400, 409, 413, 422)


def notice_client(secret: Callable[[str], str]) -> Client:
    return Client(_LIMITS, Caller(secret, wait=lambda seconds, _: time.sleep(seconds), hide=lambda _: None))


def post(notice: NoticeRow, secret: Callable[[str], str]) -> str:
    headers = {"Idempotency-Key": notice.uid, **notice.headers}
    return call(notice.address, secret, headers, notice.body)


def call(url: str, secret: Callable[[str], str], headers: dict[str, str], body: str | None = None) -> str:
    """POST the JSON text, or GET if there is none. The path stays out of errors: it is often the password."""
    try:
        settings = RequestSettings(url=url, method="POST" if body else "GET", headers=headers)
    except ValidationError:
        raise PipedeckError("The address is not a web address.", "Correct it in the settings.") from None
    with notice_client(secret) as client:
        request = client.build(settings)
        if body:
            typed = {"content-type": "application/json"} | request.headers
            request = replace(request, headers=typed, content=shaped_for(request.url, body).encode())
        host = request.url.netloc.decode()
        try:
            answer = client.send(request)
        except messages.Refused as refusal:
            status = f"{refusal.answer.status} {refusal.answer.response.reason_phrase}".strip()
            kind = Undeliverable if refusal.answer.status in _ABOUT_THE_BODY else PipedeckError
            said = Scrubber(request.url.path.split("/"))(refusal.answer.excerpt)
            raise kind(f"{host} answered {status}: {said}", "Check the address and its headers.") from None
        except PipedeckError as error:
            place = shown(request.url)
            raise PipedeckError(error.message.replace(place, host), "Check the address.") from None
    if body and is_page_for_people(answer):
        raise PipedeckError(
            f"{host} answered with a web page, such as a login page, in place of a receipt.",
            "Check the address and its headers. A receiver should answer with JSON, plain text or nothing.",
        )
    return f"{host} answered {answer.status}"
