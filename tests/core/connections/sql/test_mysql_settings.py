import ssl

import certifi
import pytest
from sqlalchemy import make_url

from core.connections.sql.mysql.settings import connection_settings
from core.errors import PipedeckError


def tls(options):
    return connection_settings(make_url(f"mysql://db.example.org/field?{options}"), "field")["ssl"]


@pytest.mark.parametrize(
    ("more", "checks"),
    [
        ("", (ssl.CERT_REQUIRED, True)),
        ("&ssl_verify_identity=false", (ssl.CERT_REQUIRED, False)),
        ("&ssl_verify_cert=false", (ssl.CERT_NONE, False)),
    ],
)
def test_the_certificate_and_the_host_are_checked_unless_the_url_says_no(more, checks):
    context = tls(f"ssl_ca={certifi.where()}{more}")

    assert (context.verify_mode, context.check_hostname) == checks


@pytest.mark.parametrize("options", ["sslmode=require", "ssl_verify_cert=maybe", "ssl_ca=missing.pem"])
def test_an_option_that_cannot_be_followed_is_refused(options):
    with pytest.raises(PipedeckError, match="in the url of field"):
        tls(options)
