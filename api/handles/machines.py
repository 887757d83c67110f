"""Machines."""

from foldbox.handles.base import Mode, Scope


class Machines(Scope[Mode]):
    pass
