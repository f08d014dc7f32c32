"""Objects in S3, or on a server that works like it."""

import posixpath
import shutil
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit

from core.connections.failures import ConnectionFailure, Obstacle
from core.connections.files.remote import RangedFile, Remote, require
from core.connections.files.storage import DirEntry
from core.connections.gate import Gate
from core.errors import PipedeckError

_S3_TIMEOUT_SECONDS = 30
_S3_REFUSED_LOGIN = ("InvalidAccessKeyId", "SignatureDoesNotMatch", "ExpiredToken", "InvalidToken")


@cache
def _api_descriptions() -> Any:
    """Each new session would parse botocore's large JSON files again."""
    import botocore.loaders

    return botocore.loaders.create_loader()


class S3(Remote):
    """A path is a bucket's name, a slash and an object's key."""

    prefix = "s3://"
    keeps_empty_folders = False

    def __init__(
        self,
        key: str | None,
        secret: str | None,
        endpoint: str | None,
        region: str | None,
        anonymous: bool,
        gate: Gate | None = None,
    ) -> None:
        require("botocore", "s3")
        import botocore.config
        import botocore.session

        self._host = urlsplit(endpoint or "").hostname or "S3"
        self._listed_tags: dict[str, str] = {}
        config = botocore.config.Config(
            signature_version=botocore.UNSIGNED if anonymous else None,
            connect_timeout=_S3_TIMEOUT_SECONDS,
            read_timeout=_S3_TIMEOUT_SECONDS,
            retries={"max_attempts": 2},
            request_checksum_calculation="when_required",  # Many servers other than Amazon's know no other.
        )
        login = {} if anonymous else {"aws_access_key_id": key, "aws_secret_access_key": secret}
        with self.reaching(""):
            session = botocore.session.get_session()
            session.register_component("data_loader", _api_descriptions())
            self._client = session.create_client(
                "s3", region_name=region, endpoint_url=endpoint, config=config, **login
            )
        self._gate = gate or Gate()

    def items(self, folder: str) -> list[DirEntry]:
        bucket, _, start = f"{folder.rstrip('/')}/".partition("/")
        with self.reaching(folder):
            return list(self._below(bucket, start, len(start)))

    def _below(self, bucket: str, start: str, folder_length: int) -> Iterator[DirEntry]:
        """The key a//b.csv is listed in the folder a, under the name /b.csv."""
        for page in self._client.get_paginator("list_objects_v2").paginate(
            Bucket=bucket, Prefix=start, Delimiter="/"
        ):
            for folder in page.get("CommonPrefixes", []):
                if folder["Prefix"] == f"{start}/":
                    yield from self._below(bucket, folder["Prefix"], folder_length)
                else:
                    yield DirEntry(folder["Prefix"][folder_length:-1], True)
            for found in page.get("Contents", []):
                if not found["Key"].endswith("/"):
                    path = f"{bucket}/{found['Key']}"
                    yield self._entry(path, found["Key"][folder_length:], found["Size"], found)

    def item(self, path: str) -> DirEntry | None:
        bucket, _, key = path.partition("/")
        name = posixpath.basename(path)
        if not key:
            return DirEntry(name, True)
        with suppress(FileNotFoundError), self.reaching(path):
            # A refusal of HEAD has no body, so the listing that follows gives the reason.
            with suppress(self._client.exceptions.ClientError):
                found = self._client.head_object(Bucket=bucket, Key=key)
                return self._entry(path, name, found["ContentLength"], found)
            below = self._client.list_objects_v2(Bucket=bucket, Prefix=f"{key}/", Delimiter="/", MaxKeys=1)
            if below.get("Contents") or below.get("CommonPrefixes"):
                return DirEntry(name, True)
        return None

    def _entry(self, path: str, name: str, size: int, found: dict[str, Any]) -> DirEntry:
        modified = found["LastModified"].timestamp()
        # A later listing in this run must not make the size from an earlier one pass for the new version's.
        self._listed_tags.setdefault(path, found.get("ETag", ""))
        return DirEntry(name, False, size, modified, f"{size}:{found.get('ETag') or modified}")

    def open(self, path: str, size: int) -> IO[bytes]:
        return RangedFile(lambda start, end: self.fetch(path, start, end), size)  # type: ignore[return-value]

    def fetch(self, path: str, start: int, end: int) -> bytes:
        bucket, _, key = path.partition("/")
        tag = self._listed_tags.get(path)
        condition = {"IfMatch": tag} if tag else {}
        with self.reaching(path):
            answer = self._client.get_object(
                Bucket=bucket, Key=key, Range=f"bytes={start}-{end - 1}", **condition
            )
            return bytes(answer["Body"].read())

    def close(self) -> None:
        self._client.close()

    def download(self, path: str, local: Path) -> None:
        bucket, _, key = path.partition("/")
        local.unlink(missing_ok=True)
        with suppress(FileNotFoundError), self.reaching(path):
            body = self._client.get_object(Bucket=bucket, Key=key)["Body"]
            with local.open("wb") as file:
                shutil.copyfileobj(body, file)

    def upload(self, local: Path, path: str) -> None:
        """An object appears whole or not at all, so it needs no other name."""
        bucket, _, key = path.partition("/")
        with self.reaching(path, "written"), local.open("rb") as file:
            self._client.put_object(Bucket=bucket, Key=key, Body=file)

    def _delete(self, path: str) -> None:
        bucket, _, key = path.partition("/")
        self._client.delete_object(Bucket=bucket, Key=key)

    def _diagnose(self, error: Exception, path: str, verb: str) -> Exception:
        answer = getattr(error, "response", None) or {}
        code, status = (
            answer.get("Error", {}).get("Code"),
            answer.get("ResponseMetadata", {}).get("HTTPStatusCode"),
        )
        kind, place = type(error).__name__, f"{self.prefix}{path}"
        if status == 404:
            return super()._diagnose(FileNotFoundError(), path, verb)
        if status == 412:
            return self._replaced(path)
        if code == "InvalidObjectState":
            hint = "Restore it from its storage class, or leave it out of `path`."
            return PipedeckError(f"{place} is archived, and cannot be read.", hint)
        if kind in ("NoCredentialsError", "PartialCredentialsError"):
            hint = "Set `key` and `secret` under `s3`, or `anonymous: true` for a public bucket."
            return ConnectionFailure(
                f"There are no credentials for {self._host}.", hint, Obstacle.REFUSED_LOGIN, self._host
            )
        if code in _S3_REFUSED_LOGIN:
            message = f"{place} may not be {verb}, as {self._host} refused the login: {code}."
            return ConnectionFailure(
                message, "Check `key` and `secret` under `s3`.", Obstacle.REFUSED_LOGIN, self._host
            )
        if kind == "SSLError":
            hint = "Name the certificate of its authority in the environment variable AWS_CA_BUNDLE."
            return ConnectionFailure(
                f"{self._host} is not trusted: {error}", hint, Obstacle.UNTRUSTED, self._host
            )
        return super()._diagnose(PermissionError(error) if status == 403 else error, path, verb)
