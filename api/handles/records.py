"""Records."""

from foldbox.handles.base import Mode, Scope


class Records(Scope[Mode]):
    pass
