"""A systemd user unit, which starts the service at boot and again after a crash."""

import hashlib
import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import platformdirs

from core.errors import RequestError
from core.system.privacy import private_file

_UNIT = """\
[Unit]
Description=pipedeck
StartLimitIntervalSec=0

[Service]
ExecStart={command}
{environment}
Restart=on-failure
RestartSec=5
# Only the service is signalled, so that it can let its runs finish their round.
KillMode=mixed
TimeoutStopSec={stop_seconds}
# A run that the kernel kills for its memory must not take the service with it.
OOMPolicy=continue

[Install]
WantedBy=default.target
"""
_PASSED_ON = re.compile(
    r"(?i:\w+_proxy)|SSL_CERT_\w+|AWS_\w+|PG[A-Z]+|TZ|LANG|LC_\w+|TMPDIR|PYTHONPATH|LD_LIBRARY_PATH|CUDA_\w+"
)
"""The variables that steps and blocks go by. A user unit inherits none from the shell."""


def install_unit(
    home: Path, command: Sequence[str], secret_variables: Mapping[str, str], stop_seconds: int
) -> Path:
    """Write the unit of the workspace in `home`. Each workspace has its own."""
    # Blocks are to find the programs that they find in this shell.
    lines = [f"Environment={_quoted('PATH=' + os.environ.get('PATH', os.defpath))}"]
    variables = {name: value for name, value in os.environ.items() if _PASSED_ON.fullmatch(name)}
    if variables := variables | dict(secret_variables):  # Anyone can read a unit's own environment.
        path = private_file(home / "service.env")
        path.write_text("".join(f'{name}="{_escaped(value)}"\n' for name, value in variables.items()))
        lines.append(f"EnvironmentFile={str(path).replace('%', '%%')}")
    line = " ".join(_quoted(part).replace("$", "$$") for part in command)
    unit = platformdirs.user_config_path() / "systemd" / "user" / _unit_name(home)
    unit.parent.mkdir(parents=True, exist_ok=True)
    unit.write_text(_UNIT.format(command=line, environment="\n".join(lines), stop_seconds=stop_seconds))
    return unit


def commands_to_enable(unit: Path) -> list[str]:
    return [
        "systemctl --user daemon-reload",
        f"systemctl --user enable --now {unit.name}",
        "loginctl enable-linger   # keeps it running while you are logged out",
    ]


def _unit_name(home: Path) -> str:
    if home == platformdirs.user_data_path("pipedeck").resolve():
        return "pipedeck.service"
    return f"pipedeck-{hashlib.sha256(bytes(home)).hexdigest()[:8]}.service"


def _quoted(text: str) -> str:
    return '"' + _escaped(text).replace("%", "%%") + '"'


def _escaped(text: str) -> str:
    if "\n" in text:
        raise RequestError("A unit cannot hold a path or a variable with a line break.", "Take it out.")
    return text.replace("\\", "\\\\").replace('"', '\\"')
