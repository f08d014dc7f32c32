import pytest

from console.demo.loopback import Reply
from core.errors import RequestError
from core.operations.admin.secrets import list_secrets
from core.operations.authoring.connections import connection_model
from core.secrets import vault
from tests.support.cli import cli  # noqa: F401
from tests.support.vendor import KEY, vendor  # noqa: F401

ROWS = {"use": "rows", "rows": [{"id": 1}]}


@pytest.mark.parametrize("written", ["readings", "/readings", "{base}/v1/readings"])
def test_a_step_gets_the_address_and_the_login_and_adds_its_own(vendor, deck, written):
    vendor.connect("params.units=si", "headers.Accept=application/json")
    url = written.format(base=vendor.site.url)

    deck.run({"use": "read_http", "connection": "vendor", "url": f"{url}?a=1", "params": {"b": 2}})

    [call] = vendor.site.calls
    assert (call.path, call.query) == ("/v1/readings", {"a": "1", "b": "2", "units": "si"})
    assert call.headers["accept"] == "application/json"


def test_the_further_requests_of_a_step_go_through_the_connection_too(vendor, deck):
    vendor.connect("params.units=si")
    vendor.special["/v1/devices"] = ["a", "b"]

    step = {
        "use": "read_http",
        "connection": "vendor",
        "url": "{{ item }}/now",
        "for_each": {"url": "devices"},
    }

    assert [row["path"] for row in deck.output(step)] == ["/v1/a/now", "/v1/b/now"]
    assert [call.query for call in vendor.site.calls] == [{"units": "si"}] * 3


@pytest.mark.parametrize(
    ("step", "words"),
    [
        ({"use": "read_http", "url": "https://elsewhere.example/x"}, r"url: this is not on http://127"),
        (
            {"use": "read_http", "for_each": {"url": "https://elsewhere.example"}},
            "for_each.url: this is not on",
        ),
        ({"use": "read_http", "auth": {"bearer": "other"}}, "the login is the connection's"),
        ({"use": "write_sql", "table": "t"}, "vendor is of the kind http, and this step takes database"),
        ({"use": "read_http", "connection": "vendr"}, "no connection vendr. Did you mean vendor"),
    ],
)
def test_a_step_that_does_not_fit_its_connection_is_refused(vendor, deck, step, words):
    vendor.connect()

    with pytest.raises(RequestError, match=words):
        deck.apply(ROWS, {"connection": "vendor"} | step)


def test_a_typed_key_becomes_the_secret_of_the_connections_name_and_a_new_one_replaces_it(vendor, cli, deck):
    vendor.connect()
    vendor.poll("a")

    cli("connection", "edit", "vendor", "--ask", "auth.bearer", input="second: key#2\n")

    assert cli.json("connection", "export", "vendor")["auth"] == {"bearer": "{{ secret.vendor }}"}
    assert vault.reveal(deck.workspace, "vendor") == "second: key#2"
    assert [(each.name, each.used_by) for each in list_secrets(deck.workspace)] == [("vendor", ("a",))]


def test_a_secret_of_the_same_name_that_is_not_the_connections_is_left_alone(vendor, cli, workspace):
    cli("secret", "set", "vendor", input="something else")

    vendor.connect()

    assert vault.reveal(workspace, "vendor") == "something else"
    assert vault.reveal(workspace, "vendor.bearer") == KEY


def test_connections_are_applied_with_pipelines_and_exported_without_passwords(vendor, cli, deck):
    text = (
        "name: a\nsteps: [{use: read_http, connection: vendor, url: x}]\n---\n"
        f"connection: vendor\nurl: {vendor.site.url}\nauth: {{bearer: {KEY}}}\nexpires: 2027-01-31\n"
    )
    path = deck.write("all.yaml", text)

    assert [each["effect"] for each in cli.json("apply", path)] == ["created", "created"]
    assert [each["effect"] for each in cli.json("apply", path)] == ["unchanged", "unchanged"]
    exported = cli("connection", "export").stdout
    assert KEY not in exported
    assert cli.json("apply", deck.write("again.yaml", exported))[0]["effect"] == "unchanged"
    deck.run(name="a")


def test_a_fault_in_a_file_is_told_with_its_line_and_nothing_is_saved(cli, deck):
    path = deck.write(
        "all.yaml", "connection: a\nurl: sqlite:///a.db\n---\nconnection: b\nurl: s3://b\nrat: 2\n"
    )

    assert "all.yaml:6: rat: unknown key. Did you mean rate?" in cli("apply", path, status=2).stderr
    assert cli.json("connection", "list") == []


def test_one_in_use_cannot_be_removed_or_become_another_kind_even_if_only_a_child_names_it(vendor, cli, deck):
    vendor.connect()
    deck.apply(ROWS, name="child")
    deck.apply({"use": "pipeline", "name": "child"}, name="parent")
    vendor.poll("child")
    cli("duplicate", "child", "copy")

    [listed] = cli.json("connection", "list")
    assert (listed["kind"], listed["used_by"], listed["held"]) == ("http", ["child", "copy", "parent"], False)
    assert "used by child, copy, parent" in cli("connection", "remove", "vendor", status=2).stderr
    changing = cli("connection", "edit", "vendor", "sqlite:///a.db", "--unset", "auth", status=2)
    assert "child could not use vendor any more" in changing.stderr

    deck.apply(ROWS, name="child")
    cli("delete", "copy", "--yes")
    cli("connection", "remove", "vendor")
    assert cli.json("connection", "list") == cli.json("secret", "list") == []


def test_moving_a_pipeline_onto_connections_keeps_its_state_and_doubles_no_row(
    vendor, cli, deck, monkeypatch
):
    monkeypatch.chdir(deck.folder)
    vendor.special["/v1/log"] = [{"id": 1}, {"id": 2}]
    source = {"use": "read_http", "cursor": "id", "params": {"after": "{{ cursor }}"}}
    target = {"use": "write_sql", "table": "t", "mode": "append"}
    inline = {"url": f"{vendor.site.url}/v1/log", "auth": {"bearer": KEY}}
    deck.run(source | inline, target | {"url": "sqlite:///out.db"})
    vendor.connect()
    cli("connection", "add", "db", "sqlite:///out.db")

    saved = deck.apply(source | {"connection": "vendor", "url": "log"}, target | {"connection": "db"})
    deck.run()

    assert (saved.notes, saved.offers) == ((), ())
    assert vendor.site.calls[-1].query == {"after": "2"}
    assert deck.sql("SELECT id FROM t") == [(1,), (2,)]


def test_a_connections_file_lies_where_it_was_added_and_not_beside_the_pipeline(
    cli, deck, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    cli("connection", "add", "db", "sqlite:///site.db")

    deck.run(ROWS, {"use": "write_sql", "connection": "db", "table": "t", "key": "id"})

    assert deck.sql("SELECT id FROM t", "../site.db") == [(1,)]
    assert deck.output({"use": "read_sql", "connection": "db", "table": "t"}, name="back") == [{"id": 1}]


def test_a_new_password_takes_the_place_of_the_one_in_the_address(cli, workspace):
    cli("connection", "add", "db", "postgresql://ops:old-word@127.0.0.1/levels")

    cli("connection", "edit", "db", "--ask", "password", input="n3w:p@ss\n")

    saved = cli.json("connection", "export", "db")
    assert (saved["url"], saved["password"]) == ("postgresql://ops@127.0.0.1/levels", "{{ secret.db }}")
    assert vault.reveal(workspace, "db") == "n3w:p@ss"


def test_a_key_that_leads_to_a_login_page_is_not_saved(vendor, cli):
    vendor.connect()
    vendor.poll("a")
    page = b"<html><body><form><input type=password name=pw></form></body></html>"
    vendor.special["/v1/devices/a"] = Reply(page, 200, {"Content-Type": "text/html"})

    assert "login page" in cli("secret", "set", "vendor", "--test", input=KEY, status=1).stderr


@pytest.mark.parametrize("url", ["https://host", "mqtts://host", "influxdbs://host", "ftps://host"])
def test_certificates_are_looked_for_beside_the_connection_and_not_the_pipeline(url, tmp_path):
    written = {"connection": "server", "url": url, "folder": str(tmp_path / "servers"), "ca_file": "ca.pem"}

    settings = connection_model(url).model_validate(written).step_settings(tmp_path / "pipelines")

    assert settings["ca_file"] == str(tmp_path / "servers" / "ca.pem")
