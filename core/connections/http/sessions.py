"""httpx's client, with a jar that is left alone by answers that set no cookie."""

from functools import cached_property

import httpx


class _Jar(httpx.Cookies):
    def extract_cookies(self, response: httpx.Response) -> None:
        """httpx would rebuild each exchange for urllib, which takes a twelfth of a request's time."""
        if "set-cookie" in response.headers:
            super().extract_cookies(response)


class Session(httpx.Client):
    @cached_property
    def cookies(self) -> httpx.Cookies:
        return _Jar()
