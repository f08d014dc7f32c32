"""The kinds of server. A URL's scheme picks the model, which is imported when it is first needed."""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from core.connections.model import Connection

_HTTP, _SQL = "http.kind:HttpConnection", "sql.kind:DatabaseConnection"
_MQTT, _INFLUX = "mqtt.kind:MqttConnection", "influx.kind:InfluxConnection"
MODEL_OF_SCHEME = {
    "https": _HTTP,
    "http": _HTTP,
    "postgresql": _SQL,
    "postgres": _SQL,
    "mysql": _SQL,
    "mariadb": _SQL,
    "sqlite": _SQL,
    "mqtt": _MQTT,
    "mqtts": _MQTT,
    "influxdb": _INFLUX,
    "influxdbs": _INFLUX,
    "sftp": "files.kinds:SftpConnection",
    "ftp": "files.kinds:FtpConnection",
    "ftps": "files.kinds:FtpConnection",
    "s3": "files.kinds:S3Connection",
}


def model_for(url: object) -> "type[Connection] | None":
    """As in SQLAlchemy, a scheme may name a driver: postgresql+psycopg://."""
    scheme, slashes, _ = str(url).strip().lower().partition("://")
    place = MODEL_OF_SCHEME.get(scheme.partition("+")[0])
    if not (slashes and place):
        return None
    module, _, name = place.partition(":")
    model: type[Connection] = getattr(import_module(f"core.connections.{module}"), name)
    return model


def models() -> "list[type[Connection]]":
    found = (model_for(f"{scheme}://") for scheme in MODEL_OF_SCHEME)
    return list(dict.fromkeys(model for model in found if model))
