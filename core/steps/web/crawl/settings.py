from typing import Annotated

from pydantic import Field

from core.connections.http.settings import HttpSettings, Rate
from core.roles import Role
from core.scraping.selectors import ElementSelector


class CrawlSettings(HttpSettings):
    follow: ElementSelector | None = Field(
        None, description="The links to follow, such as a.next; by default none."
    )
    max_pages: int = Field(
        1000, ge=1, description="The most pages from one start. Finding more fails the run."
    )
    partial: bool = Field(
        False,
        description="Succeed, with a warning, when `max_pages` cuts the crawl short, a page is forbidden, or a "
        "list's next page is missing.",
    )
    rate: Rate = Field(1.0, description="The most requests in a second, or as in 20/m.")
    parallel: Annotated[int, Role.TRANSPORT] = Field(
        1, ge=1, le=64, description="How many pages to ask for at once, within `rate`. Rows keep their order."
    )
    input: Annotated[str | None, Role.INPUT] = Field(
        None, description="The step to start from, if `url` uses a column."
    )
