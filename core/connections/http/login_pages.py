"""Reads a site's login form, and tells from a page that a login has failed or ended."""

import re
from collections.abc import Collection
from typing import NamedTuple

import httpx
from selectolax.lexbor import LexborHTMLParser, LexborNode

from core.connections.http.messages import Answer

LOGOUT = re.compile(r"(?<![a-z])(?:log|sign)[ _-]?(?:out|off)(?![a-z])", re.I)
_WHAT = r"(?:password|credentials|user ?name|log ?in|sign ?in|csrf|token|authentication)"
_FAILED = re.compile(
    rf"\b(?:wrong|invalid|incorrect|bad|missing|unknown)\b[\w ]{{0,25}}\b{_WHAT}"
    rf"|\b{_WHAT}\b[\w ]{{0,25}}\b(?:wrong|invalid|incorrect|failed|missing|expired|mismatch|not match)"
    r"|\b(?:access denied|please try again|please (?:log|sign) ?in)\b",
    re.I,
)


class LoginForm(NamedTuple):
    action: str
    hidden: dict[str, str]


def login_form(answer: Answer, fields: Collection[str]) -> LoginForm | None:
    """The page's form that asks for a password in one of these fields."""
    if b"password" not in answer.content.lower():
        return None
    for form in LexborHTMLParser(answer.text).css("form"):
        passwords = _values(form, "input[type=password i]")
        # A form that changes a password asks for more than one.
        if len(passwords) == 1 and passwords.keys() <= set(fields):
            return LoginForm(form.attrs.get("action") or "", _values(form, "input[type=hidden i]"))
    return None


def is_login_page(answer: Answer) -> bool:
    """Whether it asks for a password, and offers no logout."""
    if not answer.is_web_page or LOGOUT.search(answer.text):
        return False
    return LexborHTMLParser(answer.text).css_first("input[type=password i]") is not None


def sign_of_failure(answer: Answer, fields: Collection[str], login_page: httpx.URL) -> str | None:
    """Why the page that follows a login is not one for members. Sites answer a wrong password with 200."""
    if answer.is_json:
        return None
    if login_form(answer, fields):
        return "showed its form again"
    if LOGOUT.search(answer.text):
        return None
    page = LexborHTMLParser(answer.text)
    page.strip_tags(["script", "style", "template"])
    if said := _FAILED.search(" ".join(page.text(separator=" ").split())):
        return f'said "{said[0]}"'
    if page.css_first("input[type=password i]"):
        return "asked for a password again"
    links = [(link.attrs.get("href") or "").partition("?")[0] for link in page.css("a[href]")]
    if login_page.path != "/" and any(link.endswith(login_page.path) for link in links):
        return "led to a page that offers a login, and no logout"
    return None


def _values(form: LexborNode, selector: str) -> dict[str, str]:
    return {
        name: field.attrs.get("value") or ""
        for field in form.css(selector)
        if (name := field.attrs.get("name"))
    }
