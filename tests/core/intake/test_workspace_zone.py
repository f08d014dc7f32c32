from core.operations.admin.config import set_setting
from tests.support.history import put, table

SOURCE = {"use": "read_files", "path": "a.csv", "time": "time"}


def test_another_zone_for_the_workspace_shifts_no_readings(deck):
    def hours():
        return [(time[11:13], level) for time, level in deck.sql("select time, level from t order by time")]

    put(deck, "a.csv", "time,level", "2026-06-14 08:00,1", "2026-06-14 10:00,2")
    deck.run(SOURCE, table())
    set_setting(deck.workspace, "timezone", "Europe/Berlin")
    put(deck, "a.csv", "2026-06-14 12:00,3", add=True)
    assert "were read as UTC" in deck.run(status="failed").error
    assert hours() == [("08", 1), ("10", 2)]

    deck.run(SOURCE | {"timezone": "UTC"}, table())
    assert hours() == [("08", 1), ("10", 2), ("12", 3)]
