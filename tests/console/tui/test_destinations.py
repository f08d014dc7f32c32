from core.operations.running.state import show_state
from tests.support.console import console
from tests.support.sensors import loggers, platform  # noqa: F401


async def test_a_sensor_is_adopted_and_forgotten_on_the_state_tab(deck, workspace, loggers, platform, clock):
    loggers.add("A", clock.now())
    deck.run(loggers.step(), platform.step())
    async with console(workspace) as ui:
        await ui.press("e", *["ctrl+t"] * 3, "d")
        await ui.fill("id", "77")
        await ui.press("ctrl+s")
        assert [(one.series, one.id) for one in show_state(workspace, "test").destinations] == [("A", 77)]
        await ui.press("d")
        await ui.fill("id", "none")
        await ui.press("ctrl+s")
    assert show_state(workspace, "test").destinations == []
