"""Writers' schemas from a Confluent-style registry.

A partition asks for a schema once, when it meets the first record that names it, and keeps it as a
row. That first verdict rests on the registry, so it waits for its checkpoint. All later ones rest
on the row, and need no registry.

Only the registry's own "no such schema" parks a record. Any other failure makes the partition wait.
"""

import asyncio
from typing import Final
from urllib.parse import urlsplit

import msgspec

from foldbox.processors.step import Step
from foldbox.schemas import codec, limits, names
from foldbox.schemas.errors import Rejected, StoreError
from foldbox.schemas.system import WriterSchema

_REQUEST_SECONDS_MAX: Final = 5.0
_RETRY_SECONDS: Final = (0.1, 0.4)
_NO_SUCH_SCHEMA: Final = 40403
_ID_MAX: Final = 2**31 - 1


class _Answer(msgspec.Struct):
    schema: str | None = None
    error_code: int | None = None


class Registry:
    """`url` may hold a user name and a password, which no message repeats."""

    def __init__(self, url: str) -> None:
        parts = urlsplit(url)
        if parts.scheme not in ("http", "https") or not parts.hostname:
            raise StoreError("the schema registry's address must begin with http:// or https://")
        self._url, self._host = url.rstrip("/"), parts.netloc.rpartition("@")[2]

    async def schema(self, schema_id: int) -> str | None:
        """None if there is no such schema. Raises `StoreError` if that cannot be known."""
        for pause in _RETRY_SECONDS:
            try:
                return await self._ask(schema_id)
            except StoreError:
                await asyncio.sleep(pause)
        return await self._ask(schema_id)

    async def _ask(self, schema_id: int) -> str | None:
        import aiohttp  # a folder never needs it

        url = f"{self._url}/schemas/ids/{schema_id}?format=resolved"  # with references inlined
        timeout = aiohttp.ClientTimeout(_REQUEST_SECONDS_MAX)
        try:
            async with aiohttp.request("GET", url, timeout=timeout) as response:
                status, body = response.status, await response.read()
        except (aiohttp.ClientError, TimeoutError) as error:
            raise self._outage(schema_id, f"cannot be reached ({type(error).__name__})") from None
        try:
            answer = msgspec.json.decode(body, type=_Answer)
        except (msgspec.DecodeError, UnicodeError):
            answer = _Answer()
        if (status == 200 and answer.schema) or answer.error_code == _NO_SUCH_SCHEMA:
            return answer.schema
        raise self._outage(schema_id, f"answered {status} with no schema")

    def _outage(self, schema_id: int, cause: str) -> StoreError:
        return StoreError(f"waiting for schema {schema_id}: the registry at {self._host} {cause}")


class SchemaNeeded(Exception):
    """Folding has stopped before a record, and can go on after `WriterSchemas.fetch`."""

    def __init__(self, schema_id: int) -> None:
        self.schema_id = schema_id


class WriterSchemas:
    """The schemas that one partition has met."""

    def __init__(self, step: Step, registry: Registry | None) -> None:
        self._step, self._registry = step, registry
        self._kept: dict[int, str] = {}
        self._answers: dict[int, str | None] = {}
        self._answered_below = 0

    def look_up(self, schema_id: int) -> str:
        """For `codec.decode_record`."""
        if schema_id not in self._kept:
            row = self._step.shared.get(WriterSchema, names.number(schema_id))
            self._kept[schema_id] = row.text if row else self._keep(schema_id)
        return self._kept[schema_id]

    async def fetch(self, schema_id: int, log_end: int) -> None:
        """The answer holds for the records below `log_end`. An id may be registered after them."""
        assert self._registry is not None
        if log_end != self._answered_below:
            self._answers, self._answered_below = {}, log_end
        self._answers[schema_id] = await self._registry.schema(schema_id)

    def _keep(self, schema_id: int) -> str:
        step = self._step
        if self._registry is None:
            return codec.no_registry(schema_id)
        # A record that has been begun without its schema's row was parked, and stays so.
        possible = 0 < schema_id <= _ID_MAX and not step.item
        if possible and (schema_id not in self._answers or step.offset >= self._answered_below):
            raise SchemaNeeded(schema_id)
        text = self._answers[schema_id] if possible else None
        if text is None:
            raise Rejected(
                "unknown_schema",
                f"the registry has no schema {schema_id}. If this is bare Avro, add a header",
            )
        if len(text) > limits.schema_chars_max:
            cause = (
                f"the registry's schema {schema_id} is over {limits.schema_chars_max:,} characters"
            )
            raise Rejected("unknown_schema", cause)
        step.shared.put(WriterSchema(text), names.number(schema_id))
        step.unrepeatable = True
        return text
