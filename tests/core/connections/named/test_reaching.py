"""`connection test` and `connection browse`, against real servers."""

import subprocess

import pytest

from console.demo.loopback import Reply
from core.operations.admin.secrets import set_secret
from core.operations.connections.proposing import propose_source
from tests.support.cli import cli  # noqa: F401
from tests.support.database_servers import free_port
from tests.support.databases import mariadb_url, mysql_url, postgres_url, sql  # noqa: F401
from tests.support.sql_loads import limited_user
from tests.support.vendor import KEY, vendor  # noqa: F401

SECRET = "{{ secret.key }}"


def problem(cli, name, *options, ok=False):
    verdict = cli.json("connection", "test", name, *options, status=0 if ok else 1)
    assert verdict["ok"] is ok
    return verdict["problem"]


class TestAnApi:
    @pytest.mark.parametrize(
        ("reply", "expected"),
        [
            (Reply({"error": "no"}, 401), "refused_login"),
            (Reply({"message": "The API key is invalid"}, 403), "refused_login"),
            (Reply({"success": False, "error": "bad token"}), "refused_login"),
            (Reply({"message": "Not for your plan"}, 403), "no_permission"),
            (Reply(b"", 502), "unreachable"),
        ],
    )
    def test_each_obstacle_is_told_apart_in_one_request(self, vendor, cli, reply, expected):
        vendor.connect()
        vendor.special["/v1"] = reply

        assert problem(cli, "vendor") == expected
        assert len(vendor.site.calls) == 1

    def test_a_test_before_saving_counts_and_names_no_secret_that_was_not_saved(self, cli, serve):
        site = serve(lambda call: Reply({}, 200 if "right" in call.headers["authorization"] else 401))

        refused = cli("connection", "add", "a", site.url, "--set=auth.bearer=wrong-key", "--test", status=1)
        cli("connection", "add", "a", site.url, "--set=auth.bearer=right-key", "--test")

        assert "Check the login that you typed" in refused.stderr
        assert cli.json("connection", "show", "a")["state"] == "working"

    @pytest.mark.parametrize(
        ("key", "fault"), [("first\nsecond", "a line break"), ("clé-1234", "not printable")]
    )
    @pytest.mark.parametrize("login", [{"auth": {"bearer": SECRET}}, {"headers": {"X-Key": SECRET}}])
    def test_a_secret_that_no_header_can_carry_is_refused(self, deck, serve, key, fault, login):
        site = serve(lambda call: Reply([{"a": 1}]))
        set_secret(deck.workspace, "key", key)

        error = deck.run({"use": "read_http", "url": site.url, **login}, status="failed").error
        assert "The secret key holds" in error and fault in error and not site.calls

    def test_a_closed_port_is_unreachable(self, cli):
        cli("connection", "add", "gone", f"http://127.0.0.1:{free_port()}")

        assert problem(cli, "gone") == "unreachable"

    def test_a_run_that_cannot_reach_it_shows_in_its_state(self, cli, deck):
        cli("connection", "add", "gone", f"http://127.0.0.1:{free_port()}")
        deck.run({"use": "read_http", "connection": "gone", "url": "log", "retries": 0}, status="failed")

        assert cli.json("connection", "show", "gone")["state"] == "failed"

    def test_it_asks_for_what_a_pipeline_reads_and_never_for_where_one_writes(self, vendor, cli, deck):
        vendor.connect()
        source = {"use": "read_http", "connection": "vendor", "url": "log?from={{ since }}&a=1", "time": "t"}
        deck.apply(
            {"use": "rows", "rows": [{"a": 1}]},
            {"use": "write_http", "connection": "vendor", "url": "set", "method": "GET", "mode": "append"},
            name="a",
        )
        deck.apply(source, name="b")

        assert problem(cli, "vendor", ok=True) is None
        assert [(call.path, call.query) for call in vendor.site.calls] == [("/v1/log", {"a": "1"})]

    def test_a_new_key_is_tried_without_being_saved_or_shown(self, vendor, cli):
        vendor.connect()

        tried = cli("connection", "test", "vendor", "--ask", "auth.bearer", input="mistyped-key\n", status=1)
        edited = cli("connection", "edit", "vendor", "--set", "auth.bearer=mistyped-key", "--test", status=1)

        assert "key [Bearer ***] has expired" in tried.stdout
        assert "Nothing was saved" in edited.stderr
        assert problem(cli, "vendor", ok=True) is None

    def test_the_devices_that_it_lists_are_found_with_the_field_that_names_them(self, vendor, cli):
        vendor.connect()
        devices = [
            {"site_id": 1, "name": "North", "serial": "z6-1"},
            {"site_id": 1, "name": "South", "serial": "z6-2"},
        ]
        vendor.special["/v1/devices"] = {"warnings": [], "result": {"all-devices": devices}}

        found = cli.json("connection", "browse", "vendor", "devices")

        assert [(each["value"], each["detail"]) for each in found] == [
            ("z6-1", "site_id 1, name North"),
            ("z6-2", "site_id 1, name South"),
        ]
        assert found[0]["selector"] == 'result."all-devices"[].serial'


@pytest.mark.parametrize("server", ["postgres", "mariadb", "mysql"])
def test_a_database_tells_a_wrong_user_from_one_who_may_not_write(request, server, cli, deck):
    url = request.getfixturevalue(f"{server}_url")
    name, is_mysql = url.rpartition("/")[2], url.startswith("mysql")
    sql(url, "CREATE TABLE known (id int PRIMARY KEY)")
    cli("connection", "add", "owner", url)
    cli("connection", "add", "db", limited_user(url))
    cli("connection", "add", "stranger", url.replace("://", "://no"), "--set", "password=p@ss/word")

    def write_to(table):
        deck.apply(
            {"use": "rows", "rows": [{"id": 1}]},
            {"use": "write_sql", "connection": "db", "table": table, "key": "id"},
        )

    assert problem(cli, "stranger") == "refused_login"
    assert problem(cli, "owner", ok=True) is problem(cli, "db", ok=True) is None
    write_to("unknown")
    assert problem(cli, "db") == "no_permission"
    write_to("known")
    assert problem(cli, "db", ok=True) is None
    sql(
        url,
        f"REVOKE INSERT ON {name}.* FROM {name}@localhost"
        if is_mysql
        else f"REVOKE INSERT ON known FROM {name}",
    )
    assert problem(cli, "db") == "no_permission"
    cli("delete", "test", "--yes")
    assert problem(cli, "db") == "no_permission"
    assert problem(cli, "db", "--set", "read_only=true", ok=True) is None
    assert [each["value"] for each in cli.json("connection", "browse", "owner")] == ["known"]
    assert sql(url, "SELECT count(*) FROM known") == [(0,)]


def test_a_preview_shows_the_request_without_secrets_the_answer_and_why_paging_ended(serve, cli, deck):
    def answer(call):
        if call.path == "/login":
            return {"token": "session-0815"}
        return {
            "data": [{"page": call.query.get("after", "1")}],
            "next": None if "after" in call.query else "2",
        }

    login = "auth.login={url: login, json: {password: hunter-22}, token: token}"
    cli("connection", "add", "api", serve(answer).url, "--set", login, "--set", "params.api_key=key-4711")
    paging = {"token": "next", "param": "after"}
    step = {"use": "read_http", "connection": "api", "url": "rows", "records": "data", "paging": paging}

    log = "\n".join(deck.log(deck.run(step, dry=True)))

    assert "request 2: GET" in log and "after=2" in log and "authorization: ***" in log
    assert '"page": "2"' in log and "paging ended at page 2: it has nothing at next" in log
    assert not any(secret in log for secret in ("session-0815", "hunter-22", "key-4711"))


def test_a_preview_tests_a_targets_login_and_sends_no_row(vendor, deck):
    vendor.connect()
    vendor.key = "second-key"
    sending = {"use": "write_http", "connection": "vendor", "url": "readings", "key": "id"}

    run = deck.run({"use": "rows", "rows": [{"id": 1}]}, sending, dry=True, status="failed")

    assert "401" in run.error and [call.method for call in vendor.site.calls] == ["GET"]


def test_an_sqlite_file_is_not_made_by_a_test(cli, tmp_path):
    cli("connection", "add", "new", f"sqlite:///{tmp_path}/a/new.db")
    (tmp_path / "text.db").write_text("This is no database. " * 10)
    cli("connection", "add", "text", f"sqlite:///{tmp_path}/text.db")

    assert problem(cli, "new", ok=True) is None
    assert not (tmp_path / "a").exists()
    assert problem(cli, "text") == "unreachable"


def test_an_sftp_servers_key_is_approved_by_its_fingerprint_and_no_other_is_taken(sftp_server, cli, deck):
    def fingerprint(key):
        return subprocess.check_output(["ssh-keygen", "-lf", sftp_server.folder / key], text=True).split()[1]

    deck.write("site/in/a.csv", "level\n1.5\n")
    login = f"sftp={{key_file: {sftp_server.folder}/user, known_hosts: {deck.folder}/none}}"
    cli("connection", "add", "box", f"{sftp_server.url}{deck.folder}/site", "--set", login)

    assert problem(cli, "box") == "untrusted"
    assert (
        "another key"
        in cli("connection", "test", "box", "--trust", fingerprint("stranger.pub"), status=1).stderr
    )
    assert problem(cli, "box", "--trust", fingerprint("host.pub"), ok=True) is None

    assert deck.output({"use": "read_files", "connection": "box", "path": "in/?.csv"}) == [{"level": 1.5}]
    assert [each["value"] for each in cli.json("connection", "browse", "box", "in")] == ["in/a.csv"]
    deck.write("site/logs/a.csv", "Date,level\n2026-06-15 01:00,1.5\n2026-06-15 02:00,2.5\n")
    for path, time in (("logs/*", "Date"), ("logs/a.csv", "Date"), ("in/a.csv", None), ("gone/*", None)):
        source = {"use": "read_files", "connection": "box", "path": path}
        proposed, _ = propose_source(deck.workspace, source)
        assert proposed == source | ({"time": time} if time else {})
    assert problem(cli, "box", "--set", f"sftp.key_file={sftp_server.folder}/stranger") == "refused_login"
    cli("connection", "edit", "box", "--set", f"sftp.host_key={fingerprint('stranger.pub')}")
    changed = cli.json("connection", "test", "box", status=1)
    assert (changed["problem"], changed["fingerprint"]) == ("untrusted", None)


def test_a_bucket_is_read_and_a_wrong_key_is_a_refused_login(s3_server, cli, deck):
    s3_server.files.pipe("logs/named/a.csv", b"level\n1.5\n")
    login = [part for name, value in s3_server.login.items() for part in ("--set", f"s3.{name}={value}")]
    cli("connection", "add", "bucket", "s3://logs/named", *login)

    assert problem(cli, "bucket", ok=True) is None
    assert problem(cli, "bucket", "--set", "s3.secret=wrong-one") == "refused_login"
    assert deck.output({"use": "read_files", "connection": "bucket", "path": "*.csv"}) == [{"level": 1.5}]
