import pytest

from core.errors import RequestError
from core.operations.presets.catalog import add_preset, export_preset, list_presets
from tests.support.clouds import KEY, Licor

STEP = {"use": "read_http", "preset": "licor", "connection": "licor", "start": "2h"}
ACME = """
preset: acme
use: read_http
devices: {name: box}
asks: {with.units: si or us.}
settings:
  url: "api/{{ box }}"
  params: {units: "{{ units }}"}
  time: at
"""


def loggers(deck, *steps):
    return {row["logger_sn"] for row in deck.output(*steps)}


def test_the_list_says_what_each_was_tried_with(cli):
    found = {each["name"]: each for each in cli.json("presets")}

    assert (found["licor"]["use"], found["licor"]["tried_with"]) == ("read_http", "recorded answers")
    assert (found["eagle_io"]["use"], found["eagle_io"]["tried_with"]) == ("write_http", "a stand-in")
    assert "zentra_v4" in cli("presets").stdout


@pytest.mark.parametrize(
    "choice", [{"for_each": [202]}, {"for_each": {"logger_sn": ["202"]}}, {"params": {"loggers": "202"}}]
)
def test_a_step_can_name_its_devices(choice, connect, deck, clock):
    connect(Licor(clock))

    assert loggers(deck, STEP | choice) == {"202"}


def test_a_connections_parameter_wins_over_the_presets(connect, deck, clock):
    connect(Licor(clock), "params.loggers=101")

    assert loggers(deck, STEP) == {"101"}


def test_a_version_in_the_connections_address_counts_once(connect, deck, clock):
    connect(Licor(clock), path="/v1/")

    assert loggers(deck, STEP | {"for_each": [101]}) == {"101"}


@pytest.mark.parametrize("path", ["", "/v1/data"])
def test_with_an_address_of_its_own_a_step_asks_no_other_server(path, serve, deck, clock):
    step = STEP | {"connection": None, "url": serve(Licor(clock)).url + path, "auth": {"bearer": KEY}}

    assert loggers(deck, step) == {"101", "202"}


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"preset": "licore"}, "Did you mean licor"),
        ({"preset": "eagle_io"}, "is a preset for write_http"),
        ({"preset": "thingspeak"}, "list each channel to read here"),
        ({"connection": None}, "connection add NAME https://api.licor.cloud --ask auth.bearer"),
        ({"with": {"logger_sn": 1}}, r"for_each: \[1\]"),
        ({"with": {"colour": 1}}, "licor has no {{ colour }}"),
    ],
)
def test_a_misfit_says_what_to_write(change, said, connect, deck, clock):
    connect(Licor(clock))

    with pytest.raises(RequestError, match=said):
        deck.apply(STEP | change)


@pytest.fixture
def acme(cli, deck, serve):
    site = serve(lambda call: [{"at": "2026-06-15T10:00:00Z", "asked": f"{call.path} {call.query}"}])
    cli("connection", "add", "acme", site.url)
    cli("presets", "add", deck.write("acme.yaml", ACME))
    deck.apply(
        {
            "use": "read_http",
            "preset": "acme",
            "connection": "acme",
            "for_each": ["a b"],
            "with": {"units": "si"},
        }
    )


@pytest.mark.usefixtures("acme")
def test_a_users_own_preset_works_and_can_be_replaced(cli, deck):
    assert deck.output()[0]["asked"] == "/api/a%20b {'units': 'si'}"

    cli("presets", "add", deck.write("acme.yaml", ACME.replace("api/", "v2/")))

    assert deck.output()[0]["asked"].startswith("/v2/")
    assert [each["name"] for each in cli.json("presets") if each["own"]] == ["acme"]


@pytest.mark.usefixtures("acme")
@pytest.mark.parametrize(
    ("text", "said"),
    [
        (ACME + "  pagin: page\n", "bad.yaml:10"),
        (ACME + "  headers: {X-Api-Key: abcdef123456}\n", "holds no key or password"),
        (ACME.replace("units", "scale"), "test could not use acme any more"),
        (ACME.replace("read_http", "filter"), "read_http or write_http"),
    ],
)
def test_a_bad_preset_changes_nothing(text, said, cli, deck):
    before = cli("presets", "show", "acme").stdout

    assert said in cli("presets", "add", deck.write("bad.yaml", text), status=2).stderr
    assert cli("presets", "show", "acme").stdout == before


@pytest.mark.usefixtures("acme")
def test_a_preset_stays_while_it_is_used(cli, deck):
    assert "is used by test" in cli("presets", "remove", "acme", status=2).stderr

    deck.apply({"use": "rows", "rows": [{"a": 1}]})
    cli("presets", "remove", "acme")

    assert "no preset" in cli("presets", "show", "acme", status=2).stderr


def test_each_shipped_preset_can_be_copied_as_ones_own(cli, deck):
    for preset in list_presets(deck.workspace):
        add_preset(deck.workspace, deck.write("copy.yaml", export_preset(deck.workspace, preset.name)))

    assert all(each["own"] for each in cli.json("presets"))
