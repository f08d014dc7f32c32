"""Which certificates are trusted, for the web and for mail alike."""

import os
import ssl
from functools import lru_cache
from pathlib import Path

import certifi

from core.connections.failures import ConnectionFailure, Obstacle
from core.errors import PipedeckError


def trusting(ca_file: Path | None, setting: str = "ca_file") -> ssl.SSLContext:
    """The authorities in the file, or else the system's and the public ones."""
    try:
        return _context(ca_file, ca_file.stat().st_mtime if ca_file else 0)
    except OSError as error:
        message = f"Cannot read certificates from {ca_file}: {error.strerror}."
        raise PipedeckError(message, f"`{setting}` must be a PEM file.") from error


def untrusted(error: ssl.SSLCertVerificationError, server: str, host: str) -> ConnectionFailure:
    message = f"The certificate of {server} is not trusted: {error.verify_message}."
    hint = "If your own authority signed it, name that in `ca_file`."
    return ConnectionFailure(message, hint, Obstacle.UNTRUSTED, host)


@lru_cache(maxsize=8)
def _context(ca_file: Path | None, modified: float) -> ssl.SSLContext:
    """Loading the certificates takes longer than a poll, so a worker does it once."""
    context = ssl.create_default_context(cafile=ca_file)
    if not (ca_file or os.environ.get("SSL_CERT_FILE") or os.environ.get("SSL_CERT_DIR")):
        context.load_verify_locations(certifi.where())  # Python on macOS sees no system store.
    # From Python 3.13 on, this flag would refuse the authorities that plain `openssl req -x509` makes.
    context.verify_flags &= ~ssl.VERIFY_X509_STRICT
    return context
