"""The ways in which a server stands in the way, whatever it is asked for."""

from enum import StrEnum

from core.errors import PipedeckError


class Obstacle(StrEnum):
    UNREACHABLE = "unreachable"
    UNTRUSTED = "untrusted"
    REFUSED_LOGIN = "refused_login"
    NO_PERMISSION = "no_permission"
    BUSY = "busy"


class ConnectionFailure(PipedeckError):
    """The server is to blame, and not the rows. A missing right concerns one table or file, not its host."""

    def __init__(self, message: str, hint: str, obstacle: Obstacle, host: str) -> None:
        super().__init__(message, hint, None if obstacle is Obstacle.NO_PERMISSION else f"host:{host}")
        self.obstacle = obstacle
