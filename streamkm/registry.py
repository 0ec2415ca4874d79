"""A client of the Confluent Schema Registry's REST interface."""

import base64
import http.client
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from functools import lru_cache
from uuid import UUID

import msgspec

from streamkm.errors import UnavailableError, UserError
from streamkm.formats.avro import Schemas
from streamkm.formats.points import RefusalError
from streamkm.formats.settings import InputSettings, RegistrySettings

_LARGEST_REPLY = 8 << 20
_MOST_REFERENCES = 100
_RECHECK_SECONDS = 10.0


class _Reference(msgspec.Struct):
    subject: str
    version: int


class _Schema(msgspec.Struct, rename="camel"):
    schema: str
    schema_type: str | None = None
    references: list[_Reference] | None = None


class _Failure(msgspec.Struct):
    error_code: int


def schemas(settings: InputSettings) -> Schemas | None:
    """The source of schemas that the format needs, if it needs one."""
    if settings.format != "avro":
        return None
    if not settings.registry.url:
        raise UserError("format avro needs a Schema Registry: set input.registry.url")
    return Registry(settings.registry).schema


class Registry:
    def __init__(self, settings: RegistrySettings) -> None:
        self._settings = settings
        try:
            self._tls = ssl.create_default_context(cafile=settings.ca_file)
        except OSError as error:
            raise UserError(f"cannot load input.registry.ca_file: {error.strerror}") from None
        self._authorization()
        # The decoder keeps good schemas. This is so that a run of messages with a bad id costs one request.
        self._recent = lru_cache(maxsize=64)(self._fetch)
        self._recheck = 0.0

    def schema(self, id: int | UUID) -> list[str]:
        """The text of a schema, after those that it refers to."""
        texts: dict[str, str] = {}
        visited: set[str] = set()

        def visit(path: str) -> None:
            visited.add(path)
            schema = self._recent(path) if len(visited) <= _MOST_REFERENCES else None
            if schema is None:
                raise RefusalError(
                    "unknown_schema", f"the registry lacks schema {id}, or one that it refers to"
                )
            if schema.schema_type not in (None, "AVRO"):
                raise RefusalError("unknown_schema", f"schema {id} is not an Avro schema")
            for reference in schema.references or ():
                subject = urllib.parse.quote(reference.subject, safe="")
                if (other := f"subjects/{subject}/versions/{reference.version}?deleted=true") not in visited:
                    visit(other)
            texts[path] = schema.schema

        if time.monotonic() > self._recheck:
            self._recent.cache_clear()
            self._recheck = time.monotonic() + _RECHECK_SECONDS
        if isinstance(id, int) and id >= 1 << 31:
            raise RefusalError("unknown_schema", "the schema id is negative")
        visit(f"schemas/guids/{id}" if isinstance(id, UUID) else f"schemas/ids/{id}")
        return list(texts.values())

    def _fetch(self, path: str) -> _Schema | None:
        status, body = self._get(path)
        try:
            if status == 200:
                return msgspec.json.decode(body, type=_Schema)
            # A proxy with nothing behind it says 404 too, but not in the registry's words.
            if status in (400, 404, 422) and msgspec.json.decode(body, type=_Failure):
                return None
        except ValueError:
            raise self._unavailable(f"answered {status}, but not as a registry does") from None
        advice = ": check input.registry.username and password" if status in (401, 403) else ""
        raise self._unavailable(f"answered {status}{advice}")

    def _get(self, path: str) -> tuple[int, bytes]:
        accept = {"Accept": "application/vnd.schemaregistry.v1+json, application/json"}
        request = urllib.request.Request(f"{self._settings.url}/{path}", headers=accept)
        if authorization := self._authorization():
            request.add_unredirected_header("Authorization", authorization)
        try:
            try:
                reply = urllib.request.urlopen(request, timeout=self._settings.timeout, context=self._tls)
            except urllib.error.HTTPError as failure:
                reply = failure
            with reply:
                return reply.status, reply.read(_LARGEST_REPLY)
        except OSError as error:
            raise self._unavailable(f"did not answer ({getattr(error, 'reason', error)})") from None
        except (http.client.HTTPException, ValueError) as error:  # their texts may quote a header
            raise self._unavailable(f"did not answer ({type(error).__name__})") from None

    def _authorization(self) -> str | None:
        """Made anew for each request, since a mounted secret may be rotated."""
        settings = self._settings
        password = settings.password.get_secret_value() if settings.password else ""
        try:
            if settings.password_file:
                password = settings.password_file.read_text("utf-8", "replace").strip()
        except OSError as error:
            raise UnavailableError(f"cannot read input.registry.password_file: {error.strerror}") from None
        if settings.username:
            return "Basic " + base64.b64encode(f"{settings.username}:{password}".encode()).decode()
        return f"Bearer {password}" if password else None

    def _unavailable(self, what: str) -> UnavailableError:
        return UnavailableError(f"the Schema Registry at {self._settings.url} {what}")
