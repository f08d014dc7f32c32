import threading
from hashlib import sha256
from pathlib import Path

import pytest

from console.demo.loopback import Reply
from core.operations.admin.secrets import set_secret
from tests.core.steps.web.test_image import picture
from tests.support.deck import step_of


@pytest.fixture
def shop(serve):
    """Its `pages` can be changed. `sent` lists those that it gave in full."""

    def answer(call):
        if (content := site.pages.get(call.path)) is None:
            return Reply(b"", 404)
        tag = f'"{sha256(content).hexdigest()}"'
        if call.headers.get("if-none-match") == tag:
            return Reply(b"", 304)
        site.sent.append(call.path)
        return Reply(content, headers={"ETag": tag})

    site = serve(answer)
    site.pages, site.sent = {"/": b"<a href=/a>a</a><a href=/b>b</a>", "/a": b"one", "/b": b"two"}, []
    return site


def test_a_run_fetches_only_the_pages_that_have_changed(deck, shop):
    deck.run({"use": "crawl", "url": shop.url, "follow": "a"})
    shop.pages["/b"], shop.sent = b"three", []

    assert [row["body"] for row in deck.output()][1:] == ["one", "three"]
    assert shop.sent == ["/b"]


def test_a_preview_uses_saved_pages_for_a_day(deck, shop, clock):
    deck.run(
        {"use": "crawl", "url": shop.url + "/a"}, {"use": "request", "url": shop.url + "/b", "into": "b"}
    )
    shop.pages["/b"], asked = b"three", len(shop.calls)

    assert (deck.output(dry=True)[0]["b"], len(shop.calls)) == ("two", asked)
    clock.advance("25h")
    assert deck.output(dry=True)[0]["b"] == "three"


def test_a_saved_page_is_shown_to_no_other_login_and_holds_no_secret(deck, serve, workspace):
    site = serve(lambda call: Reply(call.headers["x-key"].encode()))
    step = {"use": "crawl", "url": site.url, "headers": {"x-key": "{{ secret.key }}"}}
    for key in ("first-secret-key", "other-secret-key"):
        set_secret(workspace, "key", key)
        deck.run(step, dry=True)

    assert site.calls[-1].headers["x-key"] == "other-secret-key"
    saved = [path.read_bytes() for path in (workspace.home / "cache/pages").iterdir()]
    assert saved
    assert not any(b"secret-key" in content for content in saved)


def test_a_parallel_crawl_asks_at_once_keeps_its_rate_and_its_order(deck, serve, clock):
    together = threading.Barrier(4, timeout=20)

    def answer(call):
        if call.path[1:].isdigit():
            together.wait()
            return Reply(call.path.encode())
        return Reply("".join(f"<a href=/{number}>go</a>" for number in range(8)).encode())

    site, started = serve(answer), clock.now()
    rows = deck.output({"use": "crawl", "url": site.url, "follow": "a", "parallel": 4, "rate": 2})

    assert [row["body"] for row in rows[1:]] == [f"/{number}" for number in range(8)]
    assert (clock.now() - started).total_seconds() >= (len(site.calls) - 1) / 2 - 0.01


def test_a_broken_image_can_leave_its_row_and_an_unchanged_one_is_not_fetched(deck, shop):
    shop.pages["/tea.png"] = picture()
    rows = {"use": "rows", "rows": [{"path": shop.url + name} for name in ("/tea.png", "/a", "/gone")]}
    run = deck.run(
        rows,
        {"use": "request", "url": shop.url},  # It names the host, which is a private one.
        {"use": "image", "keep_broken": True},
        {"use": "write_files", "path": "o.csv", "mode": "replace"},
    )
    good, *broken = deck.rows(run)

    assert (run.rejected, good["image_error"], [row["image"] for row in broken]) == (0, None, [None, None])
    assert "not an image" in broken[0]["image_error"]
    assert "404" in broken[1]["image_error"]
    assert step_of(deck.run(), "image").notes == {"not changed": 1, "broken images": 2}
    Path(good["image"]).unlink()
    deck.run()
    assert (Path(good["image"]).exists(), shop.sent.count("/tea.png")) == (True, 2)
