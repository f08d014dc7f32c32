import html
import json
from base64 import b64encode
from urllib.parse import quote, quote_plus

import pyarrow as pa
import pyarrow.compute as pc
import pytest

from core.connections.http.messages import excerpt_of
from core.secrets.scrubber import Scrubber

SECRET = "Mk/9& <Z'\"\\é😀+top77%"


@pytest.mark.parametrize(
    "escaped",
    [
        SECRET,
        SECRET.lower(),
        SECRET.upper(),
        quote(SECRET.upper()),
        json.dumps(SECRET)[1:-1].replace("/", "\\/"),
        json.dumps(SECRET, ensure_ascii=False)[1:-1].replace("&", "\\u0026").replace("<", "\\u003C"),
        json.dumps(json.dumps(SECRET)[1:-1])[1:-1],
        html.escape(SECRET),
        html.escape(html.escape(SECRET)),
        html.escape(SECRET).replace("/", "&#x2F;").replace("é", "&eacute;").replace("&#x27;", "&#039;"),
        quote_plus(SECRET),
        quote(quote(SECRET)),
        repr(SECRET.encode())[2:-1],
    ],
)
def test_a_secret_is_hidden_however_it_is_escaped(escaped):
    scrubber, text = Scrubber([SECRET]), f"bad key {escaped}."
    assert scrubber(text) == "bad key ***."
    assert pc.replace_substring_regex(pa.array([text]), scrubber.pattern, "***").to_pylist() == [
        "bad key ***."
    ]


@pytest.mark.parametrize("before", ["", "Bearer ", "api_key="])
def test_a_secret_is_hidden_within_a_longer_text_in_base64(before):
    hidden = Scrubber([SECRET])(b64encode(f"{before}{SECRET}&x".encode()).decode())
    shown, mask, rest = hidden.partition("***")
    assert mask
    assert len(shown + rest) <= len(b64encode(f"{before}&x".encode())) + 4


def test_a_secret_that_was_cut_short_is_hidden():
    key, password = "sk9Zq8&T3mNwLongSecret!7abcdEFGH", "correct,horse;battery"
    scrubber = Scrubber([key, password, "https://hooks.example.org/services/T1"])
    assert scrubber(f"bad key {key[:28]} given, not {key}.") == "bad key *** given, not ***."
    assert scrubber(excerpt_of("x" * 280 + f" {password}")).endswith("x ***")
    assert scrubber("correct, at https://hooks.example.org/") == "correct, at https://hooks.example.org/"


def test_a_message_keeps_no_rest_of_a_word_that_would_give_a_password_away():
    scrub = Scrubber(["admin"])
    assert scrub("no column admin_area, nor Sysadmin2.") == "no column ***, nor ***."
    assert scrub.exactly("/admin_1") != scrub.exactly("/admin_2")
    assert Scrubber(["x7Kq-93hT-0pLm"])("key_x7Kq-93hT-0pLm") == "key_***"
