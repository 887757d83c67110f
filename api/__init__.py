"""Foldbox folds commands, exactly once, into durable state."""

import importlib
from typing import TYPE_CHECKING

# Each name is imported at its first use, so that a program pays only for what it calls.
_HOMES = {
    "AsyncClient": "client.clients",
    "AsyncPublisher": "publisher",
    "AsyncView": "view",
    "CallFailed": "streams.calls.attempts",
    "Calls": "streams.calls.settings",
    "Change": "client.changes",
    "Client": "client.clients",
    "Conflict": "client.result",
    "FoldboxError": "schemas.errors",
    "LWWSet": "lwwset",
    "OutcomeUnknown": "schemas.errors",
    "Overloaded": "schemas.errors",
    "Publisher": "publisher",
    "Rejected": "schemas.errors",
    "Result": "client.result",
    "RowChange": "view",
    "Secret": "streams.calls.settings",
    "Security": "streams.kafka.cluster",
    "Statebox": "statebox",
    "StoreError": "schemas.errors",
    "Unavailable": "schemas.errors",
    "View": "view",
    "action": "streams.calls.actions",
    "box_op": "processors.boxes.custom",
    "connect": "client.clients",
    "connect_async": "client.clients",
    "draft": "handles.tables",
    "sha": "schemas.shas",
}

if TYPE_CHECKING:
    from foldbox.client.changes import Change as Change
    from foldbox.client.clients import AsyncClient as AsyncClient
    from foldbox.client.clients import Client as Client
    from foldbox.client.clients import connect as connect
    from foldbox.client.clients import connect_async as connect_async
    from foldbox.client.result import Conflict as Conflict
    from foldbox.client.result import Result as Result
    from foldbox.handles.tables import draft as draft
    from foldbox.lwwset import LWWSet as LWWSet
    from foldbox.processors.boxes.custom import box_op as box_op
    from foldbox.publisher import AsyncPublisher as AsyncPublisher
    from foldbox.publisher import Publisher as Publisher
    from foldbox.schemas.errors import FoldboxError as FoldboxError
    from foldbox.schemas.errors import OutcomeUnknown as OutcomeUnknown
    from foldbox.schemas.errors import Overloaded as Overloaded
    from foldbox.schemas.errors import Rejected as Rejected
    from foldbox.schemas.errors import StoreError as StoreError
    from foldbox.schemas.errors import Unavailable as Unavailable
    from foldbox.schemas.shas import sha as sha
    from foldbox.statebox import Statebox as Statebox
    from foldbox.streams.calls.actions import action as action
    from foldbox.streams.calls.attempts import CallFailed as CallFailed
    from foldbox.streams.calls.settings import Calls as Calls
    from foldbox.streams.calls.settings import Secret as Secret
    from foldbox.streams.kafka.cluster import Security as Security
    from foldbox.view import AsyncView as AsyncView
    from foldbox.view import RowChange as RowChange
    from foldbox.view import View as View
else:
    __all__ = list(_HOMES)

    def __getattr__(name: str) -> object:
        if name not in _HOMES:
            raise AttributeError(f"module 'foldbox' has no attribute {name!r}")
        value = globals()[name] = getattr(importlib.import_module(f"foldbox.{_HOMES[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
