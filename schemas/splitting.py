"""Finding the items of a JSON array that a parser refuses, so that one bad item spoils no other."""

import re
from itertools import accumulate

_TOKEN = re.compile(rb'"(?:[^"\\]++|\\.)*+"?|[\[\]{},]', re.DOTALL)
_PARSED_DEPTH_MAX = 256  # above any command's, and below where any Python's stack runs out


def may_overflow(data: bytes) -> bool:
    """Whether it nests so deeply that one Python's parser might get through and another's not."""
    if data.count(b"[") + data.count(b"{") <= _PARSED_DEPTH_MAX:
        return False
    steps = ((token[0] in b"[{") - (token[0] in b"]}") for token in _TOKEN.finditer(data))
    return any(depth > _PARSED_DEPTH_MAX for depth in accumulate(steps))


def split_array(data: bytes) -> list[tuple[int, bytes]] | None:
    """Each item's start and bytes, or None if `data` is not one array with its brackets closed."""
    if not data.lstrip().startswith(b"["):
        return None
    items: list[tuple[int, bytes]] = []
    depth, start = 0, data.index(b"[") + 1
    for token in _TOKEN.finditer(data):
        mark = token[0]
        depth += (mark in b"[{") - (mark in b"]}")
        if depth == 0 or (depth == 1 and mark == b","):
            item = data[start : token.start()].lstrip()
            if item or items or depth:
                items.append((token.start() - len(item), item.rstrip()))
            start = token.end()
        if depth == 0:
            return items if mark == b"]" and not data[start:].strip() else None
    return None
