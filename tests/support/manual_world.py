"""The files and servers that the manual's examples speak of, all on this machine."""

import json
import os
import re
import runpy
import shutil
import socket
import sys
from contextlib import ExitStack
from functools import cached_property
from http.server import ThreadingHTTPServer
from itertools import count
from pathlib import Path
from threading import Thread
from urllib.parse import urlsplit

from console.api.server import serving
from console.demo.loopback import Reply
from tests.support import field_servers
from tests.support.database_servers import free_port
from tests.support.databases import sql
from tests.support.mail import PASSWORD
from tests.support.manual import ROOT, SOME_STEPS
from tests.support.runs import service_thread

LOGGER = """\
"TOA5","BH01","CR300","1","1","CPU:well.CR300","1","Hourly"
"TIMESTAMP","RECORD","Level","Temp"
"TS","RN","m","Deg C"
"","","Smp","Avg"
"2026-06-15 08:00:00",1,12.41,9.5
"2026-06-15 09:00:00",2,12.44,9.6
"""
WIRES = """\
"TOA5","BH01","CR6","1","1","CPU:dam.CR6","1","Hourly"
"TIMESTAMP","Digits(1)","Therm(1)","BattV"
"TS","digits","ohm","V"
"","Smp","Smp","Smp"
"2026-06-15 08:00:00",7749,3000,12.6
"2026-06-15 09:00:00",7751,3001,12.5
"""
MAST = """\
"TOA5","MET","CR6","2","1","CPU:met.CR6","1","Hourly"
"TIMESTAMP","BP_kPa"
"TS","kPa"
"","Smp"
"2026-06-15 08:10:00",101.1
"2026-06-15 09:10:00",101.2
"""
LEVELS = "time,level\n2026-06-15 08:00,1.5\n"
FILES = {
    "incoming/BH01_Hourly.dat": LOGGER,
    "loggers/BH01.dat": LOGGER,
    "dam/BH01.dat": LOGGER,
    "site/BH01_Hourly.dat": WIRES,
    "site/MET_Hourly.dat": MAST,
    "weir.csv": "Date,Time,Flow\n2026-06-15,08:00,-999\n2026-06-15,08:15,3.5\n",
    "gains.csv": "logger,gain\nBH01,2\n",
    "baro.csv": "time,pressure\n2026-06-15 08:10,0.5\n",
    "levels/BH01.csv": "time,raw\n2026-06-15 08:00,1.5\n",
    "key.txt": "the vendor's key\n",
}
READINGS = [
    {"sensor": "PZ-1", "at": f"2026-06-15T0{hour}:00Z", "temp_c": 9.5, "value": 1.5} for hour in (6, 7, 9)
]
PAGES = {
    "/catalogue": '<li class="product"><a href="/tea"><h3>Tea</h3></a><b class="price">3,49 €</b></li>',
}
BUCKET = {
    "": "<CommonPrefixes><Prefix>weir/</Prefix></CommonPrefixes>",
    "weir/": f"<Contents><Key>weir/levels.csv</Key><Size>{len(LEVELS)}</Size>"
    "<LastModified>2026-06-15T08:00:00Z</LastModified></Contents>",
}
"""What S3 lists under each prefix."""
_FIND_HOST = socket.getaddrinfo


def _answer(call):
    if call.path in PAGES:
        return Reply(PAGES[call.path].encode(), headers={"Content-Type": "text/html; charset=utf-8"})
    if call.path == "/logs":
        return Reply(
            f"<ListBucketResult>{BUCKET.get(call.query.get('prefix', ''), '')}</ListBucketResult>".encode()
        )
    if call.path == "/logs/weir/levels.csv":
        return Reply(LEVELS.encode())
    if call.method == "POST":
        return {"id": 7}
    if call.path == "/v1/data":
        sensor = {"sensor_sn": "7-1", "sensor_measurement_type": "RH", "data_type": "CURRENT"}
        return {"data": [sensor | {"timestamp": row["at"], "value": row["value"]} for row in READINGS]}
    if call.path == "/readings":
        return {"data": READINGS, "next": None}
    return Reply(status=404)


def _find_only_loopback(host, *arguments, **options):
    assert host == "127.0.0.1", f"an example tried to reach {host}"
    return _FIND_HOST(host, *arguments, **options)


class World(ExitStack):
    """Each server starts when an example first names it."""

    def __init__(self, request):
        super().__init__()
        self._fixture = request.getfixturevalue
        self.cli, self.deck, self.patch = map(self._fixture, ("cli", "deck", "monkeypatch"))
        self.workspace, self.write, self.own = self.deck.workspace, self.deck.write, set()
        self.patch.chdir(self.deck.folder)
        # A step may have a server of its own choosing, as `geocode` does.
        self.patch.setattr(socket, "getaddrinfo", _find_only_loopback)
        for name, value in {
            "HOME": self.deck.folder,
            "XDG_CONFIG_HOME": self.deck.folder,
            "no_proxy": "*",
        }.items():
            self.patch.setenv(name, str(value))
        self.web = self._fixture("serve")(_answer)
        for name, content in FILES.items():
            self.write(name, content)
        self.service = self.enter_context(ExitStack())
        self.service.enter_context(service_thread(self.workspace))

    def redirect(self, text):
        """Point an example at this world, and refuse one that would still lead anywhere else."""
        for name in set(re.findall(r"secret\.(?!typed_)(\w+)", text)):
            self.cli("secret", "set", name, input=self.web.url if name.endswith("_url") else PASSWORD)
        text = text.replace("/srv/", f"{self.deck.folder}/").replace("mail.example.org", "127.0.0.1")
        for pattern, stand_in in {
            r"postgresql://.*@db\.example\.org/\w+": lambda: self._fixture("postgres_url"),
            r"mysql://.*@scada\.example\.org/plant": self._scada,
            r"sftp://field@gateway\.example\.org": self._gateway,
            r"ftps://ftp@ftp\.example\.org": self._ftp,
            r"mqtt://broker\.example\.org": self._broker,
            r"http://influx\.example\.org:8086": lambda: self._fixture("influx").url,
            r"https://(\w+\.)?example\.org": lambda: self.web.url,
            r"http://127\.0\.0\.1:4800": lambda: self.api,
            r"http://127\.0\.0\.1:8731": lambda: self._shops,
            r"http://127\.0\.0\.1:8732": lambda: self._vendor,
        }.items():
            if re.search(pattern, text):
                self.own.add(urlsplit(address := stand_in()).netloc)
                text = re.sub(pattern, address, text)
        hosts = {found[1] for found in re.finditer(r"\b(?!sqlite|s3)\w+://([^/\s\"'}]*)", text)}
        assert hosts <= self.own, f"no stand-in for {hosts - self.own}"
        assert text.count("s3://") <= text.count("endpoint:"), "no stand-in for Amazon"
        return text

    @cached_property
    def api(self):
        return self.enter_context(serving(self.workspace, "127.0.0.1", free_port()))

    @cached_property
    def _shops(self):
        handler = runpy.run_path(str(ROOT / "examples/prices/shops.py"))["Handler"]
        return self._served(ThreadingHTTPServer(("127.0.0.1", 0), handler))

    @cached_property
    def _vendor(self):
        vendor = runpy.run_path(str(ROOT / "examples/on-call/vendor.py"))["Vendor"](0)
        vendor.clock = count().__next__  # The workspace's clock never waits, so the vendor's must run too.
        return self._served(vendor)

    def _served(self, server):
        self.enter_context(server)
        Thread(target=server.serve_forever, args=[0.01]).start()
        self.callback(server.shutdown)
        return f"http://127.0.0.1:{server.server_port}"

    def _scada(self):
        url = self._fixture("mariadb_url")
        sql(url, "CREATE TABLE history (id int, logged_at datetime, tag text, value double, quality text)")
        sql(url, "INSERT INTO history VALUES (1, '2026-06-15 08:00', 'flow', 3.5, 'good')")
        return url

    def _gateway(self):
        server = self._fixture("sftp_server")
        self.write(".ssh/field", (server.folder / "user").read_bytes())
        self.write(".ssh/known_hosts", (server.folder / "known_host").read_bytes())
        return server.url

    def _ftp(self):
        server = self._fixture("ftp_server")
        self.write("ca.pem", Path(server.login["ca_file"]).read_bytes())
        (server.folder / "loggers").mkdir(exist_ok=True)
        (server.folder / "loggers/BH01.dat").write_text(LOGGER)
        self.cli("secret", "set", "ftp", input=field_servers.PASSWORD)
        return server.tls_url

    def _broker(self):
        broker = self._fixture("broker")
        broker.publish("site/BH01", json.dumps(READINGS[0]), retain=True)
        self.cli("secret", "set", "influx", input=field_servers.PASSWORD)
        return broker.url

    def settle(self, folder):
        """Date its files a minute back, so that no run waits for them to stop growing."""
        for path in Path(folder).rglob("*"):
            os.utime(path, (path.stat().st_atime, path.stat().st_mtime - 60))

    def with_a_pipeline(self):
        self.deck.apply(*SOME_STEPS, name="north-dam")
        self.cli("run", "north-dam")

    def with_mail(self):
        self._fixture("mail")

    def with_recordings(self):
        example = ROOT / "examples/recordings"
        shutil.copytree(example / "blocks/resample", "blocks/resample")
        Path("blocks/resample/.venv/bin").mkdir(parents=True)
        Path("blocks/resample/.venv/bin/python").symlink_to(sys.executable)
        runpy.run_path(str(example / "record.py"))["record"](Path("wrist"), 1)
        runpy.run_path(str(example / "record.py"))["record"](Path("incoming"), 2)
        self.settle("incoming")
        self.write("wrist/device-1/accel.csv", LEVELS)
        facts = ["--metadata=word=yes", "--metadata=speaker=s1", "--metadata=site=Oslo"]
        self.cli("dataset", "add", "raw", "wrist/device-1/001.wav", *facts)
        self.cli("dataset", "add", "Wrist study", "wrist/device-1", *facts, "--metadata=ei_check=1")
