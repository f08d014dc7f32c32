"""`for_each`: the devices that a source is asked about, one after another."""

from dataclasses import dataclass, field
from typing import Annotated, Any

import jmespath
from pydantic import Discriminator, Field, Tag

from core.connections.http.client import Client
from core.connections.http.messages import Answer
from core.connections.http.paging import Pager, Paging
from core.connections.http.settings import JmesPath, RequestSettings
from core.errors import PipedeckError
from core.roles import Role
from core.templates import as_text

ITEM = "item"

Plain = str | int | float


class DeviceListing(RequestSettings):
    """A request that lists the devices. It has the step's `auth` and `headers`."""

    records: JmesPath = Field("@", description="Where the list is, such as devices[].id.")
    paging: Paging | None = Field(None, description="How to get the list's later pages.")


def _form(value: Any) -> str:
    if isinstance(value, list):
        return "list"
    return (
        "request"
        if isinstance(value, DeviceListing) or (isinstance(value, dict) and "url" in value)
        else "named"
    )


ForEach = Annotated[
    Annotated[list[Plain | dict[str, Plain]], Field(min_length=1), Tag("list")]
    | Annotated[
        dict[str, Annotated[list[Plain], Field(min_length=1)]],
        Field(min_length=1, max_length=1),
        Tag("named"),
    ]
    | Annotated[DeviceListing, Tag("request")],
    Discriminator(_form),
    Role.VALUES,
]


@dataclass(frozen=True)
class Device:
    name: str = ""
    values: dict[str, Any] = field(default_factory=dict)


def written_items(for_each: list[Any] | dict[str, Any]) -> list[dict[str, Any]]:
    if isinstance(for_each, dict):
        return [{name: value} for name, values in for_each.items() for value in values]
    return [item if isinstance(item, dict) else {ITEM: item} for item in for_each]


def listed_items(listing: DeviceListing, headers: dict[str, str], client: Client) -> list[dict[str, Any]]:
    def parse(answer: Answer) -> list[Any]:
        items = jmespath.search(listing.records, answer.json())
        if not isinstance(items, list):
            raise answer.unexpected(
                f"no list at {listing.records}", "Set `for_each.records` to where the list is."
            )
        return items

    request = listing.model_copy(update={"headers": headers | listing.headers})
    pages = Pager(listing.paging, request, client, client.with_secrets(), {}).pages(parse, len)
    return written_items([item for _, page in pages for item in page])


def devices_of(items: list[dict[str, Any]], used: list[str]) -> list[Device]:
    """A device is known by the values that its request uses, so its other fields may change."""
    devices: dict[str, Device] = {}
    for item in items:
        if missing := [name for name in used if item.get(name) is None]:
            raise PipedeckError(
                f"An item of for_each has no {missing[0]}.",
                f"It has: {', '.join(item)}. Use those in the request.",
            )
        name = "/".join(as_text(item[name]) for name in used)
        devices.setdefault(name, Device(name, {key: item[key] for key in used}))
    return list(devices.values())
