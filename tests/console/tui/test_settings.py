import os
import tarfile

from core.operations.admin.recipients import list_recipients
from core.operations.monitoring.notices import list_notices
from core.service.nodes.leases import LeaseHolder
from core.service.nodes.presence import NodeRole
from tests.support.console import console
from tests.support.web import Reply


async def test_the_outbox_explains_retries_and_discards(deck, serve):
    answers = [Reply(b"[down]", 503)]
    hook = serve(lambda call: answers[-1])
    for _ in range(3):
        deck.run({"use": "rows", "rows": [{"a": 1}]}, notify={"webhook": hook.url})

    async with console(deck.workspace) as ui:
        await ui.press("7", "]", "r")
        assert ui.news.startswith("3 notices still undelivered")
        await ui.press("enter")
        assert "503" in ui.words
        await ui.press("escape", "space", "space", "D", "y")
        assert [notice.id for notice in list_notices(deck.workspace)] == [3]
        answers.append({})
        await ui.press("r")
        assert list_notices(deck.workspace) == []
        assert "Nothing is waiting" in ui.words


async def test_a_setting_with_no_value_may_be_left_without_one(workspace):
    async with console(workspace) as ui:
        await ui.press("7", "j", "e", "enter")
        assert ui.news == "smtp.host is now unset."


async def test_recipients_are_added_and_removed(workspace):
    async with console(workspace) as ui:
        await ui.press("7", "]", "]", "a", *"ops@example.org", "enter")
        assert [each.address for each in list_recipients(workspace)] == ["ops@example.org"]
        await ui.press("D", "y")
        assert list_recipients(workspace) == []


async def test_workers_are_listed_while_they_live(workspace, service):
    worker = LeaseHolder(workspace, NodeRole.WORKER, ["north-dam"])
    worker.renew()
    async with console(workspace) as ui:
        await ui.press("7", "[")
        assert str(os.getpid()) in ui.line_with("north-dam")
        assert "service" in ui.words
        worker.leave()
        await ui.refresh()
        assert "north-dam" not in ui.words


async def test_a_backup_is_written_where_asked(workspace, tmp_path):
    async with console(workspace) as ui:
        await ui.press("7", "b")
        await ui.fill("file", str(tmp_path / "saved.tar.gz"))
        await ui.press("enter")
    with tarfile.open(tmp_path / "saved.tar.gz") as archive:
        assert "store.db" in archive.getnames()
