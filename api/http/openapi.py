"""The OpenAPI document, generated from the types that check requests and make answers."""

import functools
import inspect
import re
from collections.abc import Iterator
from importlib.metadata import version
from typing import Any, Final, Union, get_args, get_origin

import msgspec
from aiohttp import web

from foldbox.backend import Change, Mark, Watch
from foldbox.http import events, parameters
from foldbox.http.access import Right
from foldbox.http.failures import Failure
from foldbox.http.reports import ClusterReport, Health, Readiness
from foldbox.http.routes import Call, Route, json_response
from foldbox.http.store import COMMANDS_PER_REQUEST_MAX
from foldbox.schemas.base import Query, Survey, Verdict, subclasses
from foldbox.schemas.catalog import COMMANDS, QUERIES
from foldbox.schemas.codec import encode
from foldbox.schemas.results import Receipt

Schema = dict[str, Any]

_REFERENCE: Final = "#/components/schemas/{name}"
_INTRODUCTION: Final = (
    "Any worker takes any request. A parameter whose type is text is written as it is, and any "
    "other as JSON. A key is one percent-encoded segment of the path; or write `-` there, and give "
    "`key` as a parameter."
)


def routes() -> Iterator[Route]:
    yield Route("GET", "/openapi.json", _serve, Right.NONE)


async def _serve(_: Call) -> web.Response:
    return json_response(encode(document()))


@functools.cache
def document() -> Schema:
    verdicts = [Verdict, *subclasses(Verdict)]
    types = _Types(
        *(Failure, Receipt, Change, Mark, Health, Readiness, ClusterReport, Watch),
        *(_any_command(), *verdicts, *QUERIES.values(), *map(_answer_type, QUERIES.values())),
    )
    types.components["Command"] = types[_any_command()]
    types.components["Result"] = {
        "description": "Which command it was, where it is in the log, and its verdict's fields.",
        "allOf": [types[Receipt], {"anyOf": [types[each] for each in verdicts]}],
    }
    return {
        "openapi": "3.1.0",
        "info": {"title": "Foldbox", "version": version("foldbox"), "description": _INTRODUCTION},
        "security": [{"token": []}, {}],
        "paths": {
            "/v1/commands": {"post": _commands(types)},
            **{path: {"get": _read(types, cls)} for path, cls in QUERIES.items()},
            "/v1/read": {"post": _read_by_body(types)},
            Watch.path: {"get": _watch(types)},
            **_monitoring(types),
        },
        "components": {
            "schemas": types.components,
            "securitySchemes": {"token": {"type": "http", "scheme": "bearer"}},
        },
    }


class _Types:
    """The schema of each type. They are made together, so that they share their components."""

    def __init__(self, *types: Any) -> None:
        schemas, components = msgspec.json.schema_components(types, ref_template=_REFERENCE)
        self.components: dict[str, Schema] = components
        self._schemas: dict[Any, Schema] = dict(zip(types, schemas, strict=True))

    def __getitem__(self, kind: Any) -> Schema:
        return self._schemas[kind]

    def body_of(self, cls: type) -> Schema:
        return self.components[self[cls]["$ref"].rpartition("/")[2]]


def _commands(types: _Types) -> Schema:
    command, result = ({"$ref": _REFERENCE.format(name=name)} for name in ("Command", "Result"))
    stray = {"description": "Anything else gets a rejected result in its place, and no more."}
    batch = {
        "type": "array",
        "items": {"anyOf": [command, stray]},
        "maxItems": COMMANDS_PER_REQUEST_MAX,
    }
    results = {"anyOf": [result, {"type": "array", "items": result}]}
    return _operation(
        types,
        "commands",
        "submit",
        "Send one command, or an array. Commands on one key are folded in order.",
        {
            "200": _json("A duplicate or no change; or for an array, every result.", results),
            "201": _json("Applied.", result),
            "409": _json("A conflict, or rejected for now.", result),
            "504": _json("The outcome is unknown. Retry with the same `id`.", types[Failure]),
        },
        requestBody=_json("", {"anyOf": [command, batch]}) | {"required": True},
    )


def _read(types: _Types, cls: type[Query[Any]]) -> Schema:
    answer = types[_answer_type(cls)]
    if issubclass(cls, Survey):
        page = {cls.field: {"type": "array", "items": answer}, "next": {"type": ["string", "null"]}}
        answer = {"type": "object", "properties": page, "required": list(page)}
    return _operation(
        types,
        cls.path.split("/")[2].replace("{table}", "keys"),
        cls.__name__[0].lower() + cls.__name__[1:],
        inspect.getdoc(cls) or "",
        {"200": _json("The answer.", answer), "404": _json("Nothing is there.", types[Failure])},
        parameters=list(_parameters(types, cls)),
    )


def _read_by_body(types: _Types) -> Schema:
    choices = [
        {
            "type": "object",
            "properties": {"path": {"const": path}, "fields": types[cls]},
            "required": ["path", "fields"],
            "additionalProperties": False,
        }
        for path, cls in QUERIES.items()
    ]
    return _operation(
        types,
        "commands",
        "read",
        "Any read, for when its parameters are too long for a URL.",
        {"200": _json("The same answer as the read's own route gives.", {})},
        requestBody=_json("", {"anyOf": choices}) | {"required": True},
    )


def _watch(types: _Types) -> Schema:
    meaning = (
        "Server-sent events, without end: `change` with a Change, `mark` with a Mark whose cursor "
        "is also the event's id, and as a last event perhaps `failure` with a Failure."
    )
    stream = {"description": meaning, "content": {events.CONTENT_TYPE: {}}}
    return _operation(
        types,
        "keys",
        "watch",
        inspect.getdoc(Watch) or "",
        {"200": stream, "410": _json("The cursor cannot be resumed from.", types[Failure])},
        parameters=list(_parameters(types, Watch)),
    )


def _monitoring(types: _Types) -> Schema:
    metrics = {"description": "Prometheus's text format.", "content": {"text/plain": {}}}
    ready, not_ready = (_json(meaning, types[Readiness]) for meaning in ("Ready.", "Not yet."))
    routes = [
        ("/v1/cluster", "Workers and partitions.", {"200": _json("Now.", types[ClusterReport])}),
        ("/healthz", "Whether the worker is alive.", {"200": _json("Always.", types[Health])}),
        ("/readyz", "Whether its partitions answer.", {"200": ready, "503": not_ready}),
        ("/metrics", "Its metrics.", {"200": metrics}),
    ]
    return {
        path: {"get": _operation(types, "monitoring", path.rpartition("/")[2], text, responses)}
        for path, text, responses in routes
    }


def _parameters(types: _Types, cls: type[Query[Any] | Watch]) -> Iterator[Schema]:
    properties = types.body_of(cls)["properties"]
    for name, field in parameters.fields_of(cls).items():
        schema, place = properties[name], "path" if f"{{{name}}}" in cls.path else "query"
        parameter = {"name": name, "in": place, "required": field.required or place == "path"}
        given = _without_null(schema)
        if parameters.is_text(field.type):
            yield parameter | {"schema": given}
        elif given.get("type") in ("integer", "number", "boolean"):
            yield parameter | {"schema": schema}
        else:
            yield parameter | {"content": {"application/json": {"schema": schema}}}


def _without_null(schema: Schema) -> Schema:
    """Text has no way to spell null, so such a parameter is left out instead."""
    others = [each for each in schema.get("anyOf", ()) if each != {"type": "null"}]
    return others[0] if len(others) == 1 else schema


def _operation(
    types: _Types, tag: str, name: str, text: str, responses: Schema, **more: Any
) -> Schema:
    summary, _, description = (re.sub("(?<!\n)\n", " ", each) for each in text.partition("\n\n"))
    failures = {
        "4XX": _json("Refused, and nothing was written. 429 means overload.", types[Failure]),
        "500": _json("A bug. The outcome is unknown.", types[Failure]),
        "503": _json("Nothing was written. Retry after `Retry-After` seconds.", types[Failure]),
    }
    heading = {"operationId": name, "tags": [tag], "summary": summary, "description": description}
    return heading | more | {"responses": failures | responses}


def _json(meaning: str, schema: Schema) -> Schema:
    return {"description": meaning, "content": {"application/json": {"schema": schema}}}


def _any_command() -> Any:
    return Union[tuple(COMMANDS.values())]  # noqa: UP007


def _answer_type(cls: type[Query[Any]]) -> Any:
    """The `T` of a `Read[T]`, or one item of a survey."""
    if issubclass(cls, Survey):
        return cls.item
    bases: Any = getattr(cls, "__orig_bases__", ())
    return next(get_args(base)[0] for base in bases if issubclass(get_origin(base) or base, Query))
