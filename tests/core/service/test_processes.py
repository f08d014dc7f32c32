"""The service and cluster workers as users start them: as processes of their own."""

import subprocess
import sys
import threading
import time
from contextlib import closing

import httpx
import psutil
import pytest

from benchmarks.deployment import Deployment
from benchmarks.faults import Trial
from core.errors import PipedeckError, RequestError
from core.operations.admin.config import set_setting
from core.operations.admin.secrets import set_secret
from core.operations.admin.service import install_service, start_service, stop_service
from core.operations.connections.editing import save_connection
from core.operations.running.runs import get_run, list_runs, start_run, wait_for
from core.service.cluster_worker import ClusterWorker
from core.service.nodes.presence import presence
from core.service.queue import stop_run
from core.system.processes import lives
from core.workspace import Workspace
from tests.support.blocks import Scripts
from tests.support.database_servers import free_port
from tests.support.databases import sql
from tests.support.deck import Deck
from tests.support.stores import eventually

ROWS = {"use": "rows", "rows": [{"n": 1}]}


@pytest.fixture
def site(tmp_path):
    with closing(Deployment(tmp_path, None)) as site:
        yield site


@pytest.fixture
def cluster(tmp_path, postgres_url):
    with closing(Deployment(tmp_path, postgres_url)) as site:
        yield site


def test_kills_and_a_full_disk_lose_and_double_nothing(site):
    verdict = Trial(site, seed=1).run(["worker", "service", "full disk"])

    assert verdict.unharmed, verdict
    assert verdict.runs["interrupted"]


def test_kills_in_a_cluster_lose_and_double_nothing(cluster):
    verdict = Trial(cluster, seed=1).run(["cluster worker"], cluster_workers=1)

    assert verdict.unharmed, verdict


def test_a_background_service_follows_edits_and_serves_the_api(site):
    workspace, deck, port = site.workspace, Deck(site.workspace, site.folder), free_port()
    set_setting(workspace, "api.port", str(port))
    deck.apply(ROWS)
    try:
        assert start_service(workspace) and not start_service(workspace)
        assert httpx.get(f"http://127.0.0.1:{port}/healthz").json()["success"]

        deck.apply(ROWS, every="1s")

        (run, *_) = eventually(lambda: list_runs(workspace, "test", statuses=["succeeded"]))
        assert run.trigger == "schedule"
        set_setting(workspace, "api.port", "")
        eventually(lambda: presence(workspace).service.address is None)
        with pytest.raises(httpx.ConnectError):
            httpx.get(f"http://127.0.0.1:{port}/healthz")
        service = psutil.Process(presence(workspace).service.pid)
        processes = [service, *service.children()]
    finally:
        assert stop_service(workspace)
    assert presence(workspace).service is None and not any(map(lives, processes))


def test_sigterm_lets_a_run_finish_its_round_and_the_standby_goes_on(site, serve):
    workspace, asked = site.workspace, threading.Event()

    def endless(call):
        after = int(call.query.get("after") or 0)
        if after > 1:
            asked.set()
        return {"data": [{"id": after + 1}], "next": f"/?after={after + 1}"}

    source = {
        "use": "read_http",
        "url": serve(endless).url,
        "records": "data",
        "paging": {"next_url": "next"},
    }
    deck = Deck(workspace, site.folder)
    deck.apply(
        source | {"rate": 20}, {"use": "write_sql", "url": "sqlite:///out.db", "table": "t", "key": "id"}
    )
    first, standby = site.start("serve"), site.start("serve")
    run_id = start_run(workspace, "test").id
    assert asked.wait(60)

    assert site.end(first) == 0

    run = get_run(workspace, run_id)
    assert run.status == "stopped" and "shut down" in run.error
    assert deck.sql("SELECT count(*) FROM t") == [(run.new,)] and run.new >= 2
    assert eventually(lambda: presence(workspace).service).pid == standby.pid


def test_a_named_queue_waits_for_its_worker_which_outlasts_the_database(cluster, postgres_url):
    workspace, deck = cluster.workspace, Deck(cluster.workspace, cluster.folder)
    deck.apply(Scripts(deck).add("slow", "echo working; sleep 600", "-", mode="standalone"), queue="dam")
    cluster.start("serve")
    run_id = start_run(workspace, "test").id
    assert "pipedeck worker --queue dam" in eventually(lambda: get_run(workspace, run_id).hint)
    worker = cluster.start("worker", "--queue", "dam")
    eventually(lambda: "working" in deck.log(get_run(workspace, run_id)))
    assert [node.runs for node in presence(workspace).nodes if node.pid == worker.pid] == [(run_id,)]

    server, name = postgres_url.rsplit("/", 1)
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS false")
    sql(
        f"{server}/postgres",
        f"SELECT pg_terminate_backend(pid) FROM pg_stat_activity WHERE datname = '{name}'",
    )
    eventually(lambda: cluster.log().count("cannot be used") >= 2)
    sql(f"{server}/postgres", f"ALTER DATABASE {name} ALLOW_CONNECTIONS true")

    stop_run(workspace, run_id)
    assert wait_for(workspace, run_id).status == "stopped"
    deck.apply(ROWS, queue="dam")
    assert wait_for(workspace, start_run(workspace, "test").id).status == "succeeded"
    assert "Working again" in cluster.log() and "Traceback" not in cluster.log()


def test_three_workers_share_a_connections_rate(cluster, serve):
    workspace, deck, times = cluster.workspace, Deck(cluster.workspace, cluster.folder), []
    site = serve(lambda call: times.append(time.monotonic()) or {})
    save_connection(workspace, {"connection": "vendor", "url": site.url, "rate": 20})
    rows = {"use": "rows", "rows": [{"id": number} for number in range(20)]}
    asking = {"use": "request", "connection": "vendor", "url": "{{ id }}", "parallel": 8}
    for name in "abc":
        deck.apply(rows, asking, name=name, queue=name)
        cluster.start("worker", "--queue", name, wait=False)
    cluster.start("serve", wait=False)
    eventually(lambda: len(cluster.present()) == 4)

    started = [start_run(workspace, name) for name in "abc"]

    assert [wait_for(workspace, run.id).status for run in started] == ["succeeded"] * 3
    # Alone, each would send its 20 within a second. A few may arrive late, and so close to the next ones.
    assert (
        len(times) == 60
        and min(later - earlier for earlier, later in zip(times, times[30:], strict=False)) > 1
    )


def test_a_worker_says_when_it_lacks_the_shared_folder_or_the_key(cluster, postgres_url, tmp_path):
    set_secret(cluster.workspace, "vendor", "open sesame")
    (cluster.workspace.home / "secret.key").unlink()
    with pytest.raises(PipedeckError, match=r"secret\.key is missing"):
        ClusterWorker(cluster.workspace, []).run()

    elsewhere = Workspace.open(tmp_path / "elsewhere", postgres_url)
    with closing(elsewhere), pytest.raises(PipedeckError, match="is not the data folder"):
        ClusterWorker(elsewhere, [])


def test_a_worker_needs_postgres(site):
    with pytest.raises(RequestError, match="on SQLite"):
        ClusterWorker(site.workspace, [])


def test_the_unit_quotes_its_paths_and_keeps_the_shells_variables_private(
    tmp_path, monkeypatch, postgres_url
):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path / "config"))
    shell = {"https_proxy": "http://ann:hunter22@proxy.test", "TZ": "Europe/Oslo", "AWS_PROFILE": "field"}
    for name, value in (shell | {"SOME_OTHER_TOKEN": "x"}).items():
        monkeypatch.setenv(name, value)
    url = postgres_url.replace("postgres@", "postgres:hunter22@")
    with closing(Workspace.open(tmp_path / '100% "$mine"', url)) as workspace:
        unit, _ = install_service(workspace)

    assert unit.parent == tmp_path / "config/systemd/user"
    assert f'"--home" "{tmp_path}/100%% \\"$$mine\\"" "serve"' in unit.read_text()
    assert "hunter22" not in unit.read_text()
    assert (workspace.home / "service.env").stat().st_mode & 0o077 == 0
    kept = (workspace.home / "service.env").read_text()
    assert {f'{name}="{value}"' for name, value in shell.items()} <= set(kept.splitlines())
    assert "SOME_OTHER_TOKEN" not in kept


def test_a_killed_command_takes_its_processes_along_and_its_run_names_the_step(site):
    workspace, deck = site.workspace, Deck(site.workspace, site.folder)
    deck.apply(
        Scripts(deck).add("slow", "setsid sleep 600 & echo working; sleep 600", "-", mode="standalone")
    )
    command = site.start("run", "test")
    eventually(lambda: "working" in deck.log(list_runs(workspace, "test")[0]))

    site.end(command, kill=True)

    eventually(lambda: not site.left_behind())
    run = wait_for(workspace, 1)
    assert run.status == "interrupted" and run.error.startswith("slow: ")


@pytest.mark.parametrize(("system", "forks"), [("linux", True), ("darwin", False)])
def test_only_linux_forks(system, forks):
    code = f"import sys, core.system.children as c; sys.platform = {system!r}; print(c.can_fork())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == str(forks)


def test_the_service_does_its_chores_unasked(site, serve):
    beaten = threading.Event()
    set_setting(site.workspace, "heartbeat.url", serve(lambda _: beaten.set() or {}).url)

    site.start("serve")

    assert beaten.wait(30)
