"""Chat services take a notice only in a shape of their own. The address says which service it is."""

import json
import re
from html import escape
from typing import Any

import httpx

_SLACK = re.compile(r"/services/T\w+/B\w+/|^/(?:triggers|workflows)/T[A-Z0-9]+/")
_DISCORD = re.compile(r"/api/(?:v\d+/)?webhooks/\d+/[\w-]+/?$")
_TEAMS = re.compile(r"/workflows/\w+/triggers/manual/")
_LONGEST_DISCORD_TEXT = 2000


def shaped_for(url: httpx.URL, body: str) -> str:
    """Text from data stays text, so that a row cannot call @everyone."""
    payload = json.loads(body)
    text = payload.get("text") or body  # A notice from an earlier version may have no text.
    if _SLACK.search(url.path):
        return json.dumps(payload | {"text": escape(text, quote=False), "mrkdwn": False})
    if _DISCORD.search(url.path):
        return json.dumps({"content": text[:_LONGEST_DISCORD_TEXT], "allowed_mentions": {"parse": []}})
    if _TEAMS.search(url.path):
        return json.dumps(payload | _adaptive_card(text))
    return body


def _adaptive_card(text: str) -> dict[str, Any]:
    lines = [
        {"type": "RichTextBlock", "inlines": [{"type": "TextRun", "text": line}]}
        for line in text.splitlines()
        if line
    ]
    card = {"type": "AdaptiveCard", "version": "1.2", "body": lines}
    return {
        "type": "message",
        "attachments": [{"contentType": "application/vnd.microsoft.card.adaptive", "content": card}],
    }
