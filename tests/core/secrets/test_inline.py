import pytest

from core.operations.authoring.credentials import without_credentials


class Found(list):
    def reference(self, name, value):
        self.append(value)
        return "<>"


@pytest.fixture
def replaced(workspace):
    """Takes a pipeline's own settings or a step's, by default those of `read_http`."""

    def replace(settings):
        found = Found()
        if settings.keys() & {"notify", "description", "imported"}:
            return without_credentials(workspace, settings, found), found
        (step,) = without_credentials(workspace, {"steps": [{"use": "read_http"} | settings]}, found)["steps"]
        return {name: step[name] for name in settings}, found

    return replace


@pytest.mark.parametrize(
    ("url", "left", "value"),
    [
        ("postgresql://ann:hunter2@db/x", "postgresql://ann:<>@db/x", "hunter2"),
        ("postgresql+psycopg://ann:p%40ss@db:5432/x", "postgresql+psycopg://ann:<>@db:5432/x", "p@ss"),
        ("mysql://ann:p@s/s#1@db/x", "mysql://ann:<>@db/x", "p@s/s#1"),
        ("mysql://ann:12/ab@db/x", "mysql://ann:<>@db/x", "12/ab"),
        ("mysql://ann@corp.org:hunter2@db/x", "mysql://ann@corp.org:<>@db/x", "hunter2"),
        ("https://ann:hunter2@h/users/@me", "https://ann:<>@h/users/@me", "hunter2"),
        ("https://ann:hunter2@h/x?to=a@b.org", "https://ann:<>@h/x?to=a@b.org", "hunter2"),
        ("https://ann:123456@h/x", "https://ann:<>@h/x", "123456"),
        (" https://ann:hunter2@h", " https://ann:<>@h", "hunter2"),
        ("https://0123456789abcdef@h/x", "https://<>@h/x", "0123456789abcdef"),
        ("https://sk_live1:@h/x", "https://<>:@h/x", "sk_live1"),
        ("https://h/x?a=1&apiKey=s%2Bt&b=2", "https://h/x?a=1&apiKey=<>&b=2", "s+t"),
        ("https://h/x?key=AIzaSyD4x9k2LmN0pQrStUv", "https://h/x?key=<>", "AIzaSyD4x9k2LmN0pQrStUv"),
        ("https://h/v1/9f8e7d6c5b4a39281706f5e4/x", "https://h/v1/<>/x", "9f8e7d6c5b4a39281706f5e4"),
        (
            "https://h/bot12:AAH4x9k2LmN0pQrStUvWx-Yz/send",
            "https://h/bot12:<>/send",
            "AAH4x9k2LmN0pQrStUvWx-Yz",
        ),
        ("https://h/x?k=sk_live_abcdefghijklmnop", "https://h/x?k=<>", "sk_live_abcdefghijklmnop"),
        ("https://h/x?writekey=ABCDEFGHIJKLMNOP", "https://h/x?writekey=<>", "ABCDEFGHIJKLMNOP"),
        ("https://h/x?code=Qz_hTTwK-PmVbXyLrAAbCdEf", "https://h/x?code=<>", "Qz_hTTwK-PmVbXyLrAAbCdEf"),
        ("https://h/x?key=hunter22", "https://h/x?key=<>", "hunter22"),
        ("postgresql://db/x?user=ann&password=hunter2", "postgresql://db/x?user=ann&password=<>", "hunter2"),
        (
            "https://hooks.slack.com/services/T0/B0/abcdEFGH",
            "https://hooks.slack.com/services/T0/B0/<>",
            "abcdEFGH",
        ),
    ],
)
def test_a_credential_in_an_address_is_found_whole(replaced, url, left, value):
    assert replaced({"url": url}) == ({"url": left}, [value])


@pytest.mark.parametrize(
    ("settings", "left"),
    [
        ({"headers": {"Authorization": "Bearer hunter2"}}, {"headers": {"Authorization": "Bearer <>"}}),
        ({"headers": {"X-Api-Key": "hunter2"}}, {"headers": {"X-Api-Key": "<>"}}),
        ({"headers": {"X-Vendor-Key": "hunter2"}}, {"headers": {"X-Vendor-Key": "<>"}}),
        ({"headers": {"Cookie": "hunter2"}}, {"headers": {"Cookie": "<>"}}),
        ({"headers": {"X-Vendor": "hunter2"}}, {"headers": {"X-Vendor": "<>"}}),
        ({"params": {"pagerduty_token": "hunter2"}}, {"params": {"pagerduty_token": "<>"}}),
        ({"auth": {"basic": {"user": "hunter2"}}}, {"auth": {"basic": {"user": "<>"}}}),
        (
            {"auth": {"login": {"method": "POST", "form": {"username": "ann", "code": "hunter2"}}}},
            {"auth": {"login": {"method": "POST", "form": {"username": "ann", "code": "<>"}}}},
        ),
        ({"notify": {"webhook": "https://h/?k=hunter2"}}, {"notify": {"webhook": "https://h/?k=<>"}}),
        ({"params": {"access_token": "hunter2"}}, {"params": {"access_token": "<>"}}),
        ({"use": "geocode", "key": "hunter2"}, {"use": "geocode", "key": "<>"}),
        ({"use": "geocod", "key": "hunter2"}, {"use": "geocod", "key": "<>"}),
        ({"use": None, "heders": {"X-Api-Key": "hunter2"}}, {"use": None, "heders": {"X-Api-Key": "<>"}}),
        ({"use": "block", "parameters": {"pw": "hunter2"}}, {"use": "block", "parameters": {"pw": "<>"}}),
        (
            {"imported": [{"step": {"name": "cut", "extraCliArguments": "--token hunter2"}}]},
            {"imported": [{"step": {"name": "cut", "extraCliArguments": "--token <>"}}]},
        ),
        ({"parameters": {"API_KEY": "hunter2"}}, {"parameters": {"API_KEY": "<>"}}),
        ({"parameters": {"api-key": "hunter2"}}, {"parameters": {"api-key": "<>"}}),
        ({"arguments": "--fast --token=hunter2 -v"}, {"arguments": "--fast --token=<> -v"}),
        ({"text": "user=ann&password=hunter2&x=1"}, {"text": "user=ann&password=<>&x=1"}),
        ({"text": '{"token": "hunter2"}'}, {"text": '{"token": "<>"}'}),
        ({"text": "<a><w:Password>hunter2</w:Password></a>"}, {"text": "<a><w:Password><></w:Password></a>"}),
        ({"auth": {"bearer": "hunter2"}}, {"auth": {"bearer": "<>"}}),
        ({"auth": {"basic": {"password": "hunter2"}}}, {"auth": {"basic": {"password": "<>"}}}),
        ({"notify": {"webhook": "https://a:hunter2@h"}}, {"notify": {"webhook": "https://a:<>@h"}}),
    ],
)
def test_a_credential_in_a_setting_is_found(replaced, settings, left):
    assert replaced(settings) == (left, ["hunter2"])


def test_a_uuid_in_a_webhooks_address_is_its_key(replaced):
    key = "3f2b8c1e-9a4d-4e7b-8c2a-1d5e6f7a8b9c"
    assert replaced({"notify": {"alert_webhook": {"url": f"https://h/{key}/fail"}}})[1] == [key]


@pytest.mark.parametrize(
    "settings",
    [
        {"url": "https://h:8443/users/a@b.org"},
        {"url": "https://h:{{ port }}/users/@me"},
        {"url": "https://h/x?at=10:00&to=a@b.org&key=temperature&page_token=first"},
        {"url": "postgresql://ann:{{ secret.db }}@db/x"},
        {"url": "sftp://logger@h/data"},
        {"params": {"sortkey": "time", "q": "NorthDam_BatteryVoltage_Avg", "of": "BH01_VWP_2024_kPa_RAW_A"}},
        {"url": "https://h/3f2b8c1e-9a4d-4e7b-8c2a-1d5e6f7a8b9c/20260101T000000Zto20260201.csv"},
        {"url": "https://h/x?device_id=9f8e7d6c5b4a39281706f5e4"},
        {"text": "token={{ secret.vendor }} temp={{ v }}"},
        {"headers": {"Authorization": "Bearer {{ secret.vendor }}", "Idempotency-Key": "fixed"}},
        {"headers": {"Accept": "text/csv", "User-Agent": "deck/1", "X-Station": "north", "X-Retries": 3}},
        {"auth": {"basic": {"user": "ann", "password": "{{ secret.vendor }}"}}},
        {"use": "dedupe", "key": ["station_2024a_identifier", "at"]},
        {"use": "compute", "columns": {"token": "upper(word)"}},
        {"use": "block", "parameters": {"pad_token": "<pad>", "use-auth": "true"}},
        {"use": "rows", "rows": [{"password": "sample"}]},
        {"paging": {"token": "next"}, "auth": {"login": {"token": "data.token"}}},
        {"name": "password", "description": "see https://h/x?token=how-to"},
    ],
)
def test_what_is_not_a_credential_is_left_alone(replaced, settings):
    assert replaced(settings) == (settings, [])
