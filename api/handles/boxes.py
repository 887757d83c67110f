"""Stateboxes."""

from foldbox.handles.base import Mode, Scope


class Boxes(Scope[Mode]):
    pass
