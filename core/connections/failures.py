"""The ways in which a server stands in the way, whatever it is asked for."""

from enum import StrEnum

from core.errors import PipedeckError

LOGIN = "login:"
"""With a connection's name, the cause of every failure that its refused login brings."""


class Obstacle(StrEnum):
    UNREACHABLE = "unreachable"
    UNTRUSTED = "untrusted"
    REFUSED_LOGIN = "refused_login"
    NO_PERMISSION = "no_permission"
    BUSY = "busy"


def cause_at(host: str, obstacle: Obstacle) -> str:
    """An outage passes, but the others need a person. So each is an incident of its own, with its own mute."""
    if obstacle in (Obstacle.REFUSED_LOGIN, Obstacle.NO_PERMISSION):
        return f"access:{host}"
    return f"identity:{host}" if obstacle is Obstacle.UNTRUSTED else f"host:{host}"


class ServerError(PipedeckError):
    """A failure in reaching a server. One that no obstacle describes is the request's own."""

    def __init__(
        self, message: str, hint: str = "", cause: str | None = None, obstacle: Obstacle | None = None
    ) -> None:
        super().__init__(message, hint, cause)
        self.obstacle = obstacle


class ConnectionFailure(ServerError):
    """The server is to blame, and not the rows. A missing right concerns one table or file, not its host."""

    def __init__(self, message: str, hint: str, obstacle: Obstacle, host: str) -> None:
        super().__init__(
            message, hint, None if obstacle is Obstacle.NO_PERMISSION else cause_at(host, obstacle), obstacle
        )


class UnknownHostKey(ConnectionFailure):
    """A person can approve it by its fingerprint. `line` is the key as a known_hosts file has it."""

    def __init__(self, host: str, fingerprint: str, line: str, hint: str) -> None:
        message = f"The key of {host} is not known. The server shows {fingerprint}."
        super().__init__(message, hint, Obstacle.UNTRUSTED, host)
        self.fingerprint, self.line = fingerprint, line


class NotAsked(ServerError):
    """The connection's gate was shut, so nothing was sent."""


def obstacle_of(error: BaseException) -> Obstacle | None:
    return error.obstacle if isinstance(error, ServerError) else None


def blames_login(error: PipedeckError) -> bool:
    """Whether every other request with these credentials would fail alike."""
    return str(error.cause).startswith(("secret:", LOGIN))
