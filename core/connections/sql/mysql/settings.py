"""What PyMySQL is told on connecting."""

import ssl
from datetime import UTC, datetime
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from pymysql.constants import FIELD_TYPE
from pymysql.converters import conversions, convert_datetime
from sqlalchemy.engine import URL

from core.errors import PipedeckError

UNTRUSTED = (
    "Give the certificate of the server's authority as ssl_ca. If the server's own certificate names "
    "another host, add ssl_verify_identity=false."
)


class _Options(BaseModel):
    model_config = ConfigDict(extra="forbid")

    unix_socket: str | None = None
    ssl_ca: str | None = None
    ssl_cert: str | None = None
    ssl_key: str | None = None
    ssl_verify_cert: bool = True
    ssl_verify_identity: bool = True


def connection_settings(url: URL, label: str) -> dict[str, Any]:
    try:
        options = _Options.model_validate(url.difference_update_query(["charset"]).query)
        tls = _tls(options) if options.model_fields_set - {"unix_socket"} else None
    except ValidationError as error:
        raise PipedeckError(
            f"The option {error.errors()[0]['loc'][0]} in the url of {label} is unknown, or has a wrong value.",
            f"Its options are {', '.join(_Options.model_fields)}; the last two are true or false.",
        ) from None
    except OSError as error:
        raise PipedeckError(
            f"A certificate or key in the url of {label} cannot be read: {error.strerror}.",
            "Give the whole path of a PEM file.",
        ) from error
    return url.translate_connect_args(username="user") | {
        "password": (url.password or "").encode(),  # PyMySQL would encode text as Latin-1.
        "unix_socket": options.unix_socket,
        "ssl": tls,
        "connect_timeout": 15,
        "charset": "utf8mb4",
        "conv": conversions | {FIELD_TYPE.TIMESTAMP: _instant, FIELD_TYPE.TIME: str},
    }


def _tls(options: _Options) -> ssl.SSLContext:
    """Given only `ssl_ca`, PyMySQL would accept any certificate; and without it, one for any host."""
    context = ssl.create_default_context(cafile=options.ssl_ca)
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT  # The certificates that MySQL makes itself fail this.
    context.check_hostname = options.ssl_verify_cert and options.ssl_verify_identity
    context.verify_mode = ssl.CERT_REQUIRED if options.ssl_verify_cert else ssl.CERT_NONE
    if options.ssl_cert:
        context.load_cert_chain(options.ssl_cert, options.ssl_key)
    return context


def _instant(text: str) -> datetime | None:
    """The server spells a TIMESTAMP in the session's zone, which is UTC, and a missing one as zeros."""
    value = convert_datetime(text)
    return value.replace(tzinfo=UTC) if isinstance(value, datetime) else None
