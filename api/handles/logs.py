"""Logs."""

from foldbox.handles.base import Mode, Scope


class Logs(Scope[Mode]):
    pass
