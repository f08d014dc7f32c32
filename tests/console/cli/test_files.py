import pytest

from tests.support.cli import cli  # noqa: F401

LONG = "Weir 4\nDate;Time;sensor;x\n" + "".join(
    f"14.03.2026;10:0{n // 2};{'ab'[n % 2]};{n},5\n" for n in range(6)
)


def test_peek_shows_the_layout_the_types_and_the_first_rows(cli, deck):
    path = deck.write("weir.csv", LONG + "stop\n")

    found = cli.json("peek", path, "--limit", 2, "--set", "time=[Date, Time]", "--set", "decimal=,")
    shown = cli("peek", path)

    assert (found["format"], found["row_count"], found["layout"]["header_line"]) == ("csv", 6, 2)
    assert [column["type"] for column in found["columns"]] == ["time", "text", "number"]
    assert [row["x"] for row in found["rows"]] == [0.5, 1.5]
    assert "5.5" in shown.stdout
    assert "Line 9 would be rejected" in shown.stderr
    assert "time seems to be in Date and Time" in shown.stderr


@pytest.mark.parametrize(
    ("setting", "message"),
    [("delimeter=x", "Did you mean delimiter?"), ("time", "KEY=VALUE"), ("timezone=Mars", "zone")],
)
def test_a_wrong_setting_is_named(cli, deck, setting, message):
    assert message in cli("peek", deck.write("weir.csv", LONG), "--set", setting, status=2).stderr


@pytest.mark.parametrize(
    ("text", "rows"), [(LONG, 6), ("item,count\nnail,5\n", 1), ("day,sum\n2026-03-14,1\n2026-03-14,2\n", 2)]
)
def test_new_prints_a_pipeline_that_loads_every_row_once(cli, deck, text, rows):
    pipeline = deck.write("pipeline.yaml", cli("new", deck.write("Weir 4.csv", text)).stdout)
    cli("apply", pipeline)

    deck.run(name="weir-4")
    deck.run(name="weir-4")

    assert deck.sql("select count(*) from weir_4", "weir_4.db") == [(rows,)]


@pytest.mark.parametrize("command", ["peek", "new"])
def test_a_pattern_that_the_shell_expanded_is_explained(cli, command):
    assert "Put a pattern in quotes" in cli(command, "a.csv", "b.csv", status=2).stderr


def test_new_keeps_a_pattern_and_tells_its_files_apart(cli, deck):
    for site in ("north", "south"):
        deck.write(f"in/{site}_hourly.csv", LONG)
    cli("apply", deck.write("pipeline.yaml", cli("new", deck.folder / "in/{site}_hourly.csv").stdout))

    assert deck.run(name="hourly").new == 12


def test_peek_names_the_zone_and_waits_for_a_half_written_line_as_a_run_does(cli, deck):
    path = deck.write("weir.csv", LONG + "14.03.2026;10:")

    found = cli.json("peek", path, "--set", "time=[Date, Time]", "--set", "timezone=Europe/Berlin")

    assert (found["layout"]["time_zone"], found["rejected"]) == ("Europe/Berlin", 0)
    assert "wait for its end" in found["notes"][0]


def test_peek_shows_what_a_file_says_about_itself(cli, deck):
    text = "Station: Weir 4\nTime zone: UTC+2\ntime,Level (m)\n14.03.2026 10:00,1.5\n14.03.2026 10:15,NAN\n"

    shown = " ".join(cli("peek", deck.write("weir.csv", text)).stdout.split())

    for fact in ("Weir 4", "+02:00, from a note", "10:15 = 2026-03-14 08:15:00 UTC", "15m", "number m 1"):
        assert fact in shown
