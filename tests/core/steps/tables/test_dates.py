import pytest

from core.operations.admin.config import set_setting

PERIOD = "at >= valid_from and (valid_to is null or at < valid_to) -- the site's days"


@pytest.mark.parametrize(
    ("step", "hours"),
    [
        ({"use": "filter", "where": PERIOD}, ["00", "23"]),
        ({"use": "check", "rules": {"valid": PERIOD}}, ["00", "23"]),
        (
            {"use": "filter", "where": "at between valid_from and coalesce(valid_to, '2030-01-01')"},
            ["00", "23", "24"],
        ),
        ({"use": "filter", "where": "at + INTERVAL 1 HOUR = valid_from + INTERVAL 1 DAY"}, ["23"]),
        ({"use": "query", "sql": f"select i.* from input i where i.{PERIOD}"}, ["00", "23"]),
        ({"use": "filter", "where": "at = timezone('Asia/Tokyo', valid_from::TIMESTAMP)"}, ["Tokyo"]),
    ],
)
def test_a_date_beside_a_time_is_midnight_in_the_workspaces_zone(deck, step, hours):
    set_setting(deck.workspace, "timezone", "America/Denver")
    times = {"Tokyo": "14 08", "-1": "14 23", "00": "15 00", "23": "15 23", "24": "16 00"}
    lines = [f"{name},2025-12-{time}:00,2025-12-15,2025-12-16\n" for name, time in times.items()]
    deck.write("a.csv", "hour,at,valid_from,valid_to\n" + "".join(lines))
    source = {"use": "read_files", "path": "a.csv", "time": "at", "types": {"hour": "text"}}
    assert [row["hour"] for row in deck.output(source, step)] == hours
