"""A last-writer-wins element set as a plain library type, in memory or in Redis.

- Each element's latest write decides whether it is a member, and the set's bias settles a tie. So
  neither the order of writes and merges nor their repeats matter.
- Nothing is forgotten: a removal stays, to beat an older addition that arrives later.
- Every backend keeps whole microseconds, within what a double holds exactly, so all of them agree.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from typing import TYPE_CHECKING, Any, Final, Generic, Literal, NamedTuple, Protocol, TypeVar

if TYPE_CHECKING:
    from redis import Redis

T = TypeVar("T")
Bias = Literal["add", "remove"]

_MICROS_MAX: Final = 9 * 10**15  # a double is exact to a little beyond this
_EPOCH: Final = datetime(1970, 1, 1, tzinfo=UTC)


class _Write(NamedTuple):
    """`name` is the element as it is stored, which is also its identity."""

    name: Any
    micros: int
    present: bool


class _Backend(Protocol):
    def record(self, writes: Sequence[_Write], *, must_win: bool = False) -> None:
        """With `must_win`, a write is stamped later if that is what it takes."""

    def winner(self, name: Any) -> _Write | None: ...

    def winners(self) -> list[_Write]: ...

    def count_members(self) -> int: ...


class LWWSet(Generic[T]):
    """A set that replicas can edit apart and merge in any order. Threads may share one.

    Elements are any hashable values. With `marshal` and `unmarshal` they are anything that those
    turn into text and back, and two elements with the same text are one.
    """

    def __init__(
        self,
        *,
        bias: Bias = "add",
        marshal: Callable[[T], str] | None = None,
        unmarshal: Callable[[str], T] | None = None,
    ) -> None:
        if bias not in ("add", "remove"):
            raise ValueError(f"the bias is 'add' or 'remove', not {bias!r}")
        if (marshal is None) != (unmarshal is None):
            raise TypeError("give both `marshal` and `unmarshal`, or neither")
        self._bias, self._marshal, self._unmarshal = bias, marshal, unmarshal
        self._backend: _Backend = _Memory(bias)

    @classmethod
    def in_redis(
        cls,
        client: "Redis",
        prefix: str,
        *,
        bias: Bias = "add",
        marshal: Callable[[T], str] | None = None,
        unmarshal: Callable[[str], T] | None = None,
    ) -> "LWWSet[T]":
        """The set under `prefix`, made if it is missing. With no `marshal`, elements are text."""
        made = cls(bias=bias, marshal=marshal, unmarshal=unmarshal)
        made._backend = _Redis(client, prefix, bias)
        return made

    @property
    def bias(self) -> Bias:
        """Which of an addition and a removal wins when their times are equal."""
        return self._bias

    def add(self, element: T, at: int | datetime | None = None) -> None:
        """Put an element in, unless a later write has taken it out.

        `at` is Unix milliseconds or an aware datetime. With none, this is the latest write.
        """
        self._backend.record([_Write(self._name(element), _micros(at), True)], must_win=at is None)

    def remove(self, element: T, at: int | datetime | None = None) -> None:
        """Take an element out, unless a later write has put it in. It need not be a member."""
        self._backend.record([_Write(self._name(element), _micros(at), False)], must_win=at is None)

    def merge(self, *others: "LWWSet[T]") -> None:
        """Take in every write of other sets, on any backend. It is safe to repeat."""
        if any(other.bias != self.bias for other in others):
            raise ValueError("sets with different biases would never agree, so they cannot merge")
        self._backend.record(
            [
                _Write(self._name(other._element(name)), micros, present)
                for other in others
                for name, micros, present in other._backend.winners()
            ]
        )

    def __contains__(self, element: T) -> bool:
        winner = self._backend.winner(self._name(element))
        return winner is not None and winner.present

    def __iter__(self) -> Iterator[T]:
        """The members at this moment, the least recently added first."""
        members = [write for write in self._backend.winners() if write.present]
        members.sort(key=lambda write: write.micros)
        return (self._element(write.name) for write in members)

    def __len__(self) -> int:
        return self._backend.count_members()

    def __repr__(self) -> str:
        return f"<LWWSet in {self._backend}, {self.bias} wins ties>"

    def _name(self, element: T) -> Any:
        if self._marshal is None:
            return element
        if not isinstance(name := self._marshal(element), str):
            raise TypeError(f"`marshal` must return text, not {type(name).__name__}")
        return name

    def _element(self, name: Any) -> T:
        element: T = self._unmarshal(name) if self._unmarshal else name
        return element


def _micros(at: int | datetime | None) -> int:
    if at is None:
        return time.time_ns() // 1000
    if isinstance(at, datetime):
        if at.utcoffset() is None:
            raise ValueError("`at` has no time zone, so replicas would read it differently")
        micros = (at - _EPOCH) // timedelta(microseconds=1)
    elif isinstance(at, int) and not isinstance(at, bool):
        micros = at * 1000
    else:
        raise TypeError(f"`at` is whole Unix milliseconds or a datetime, not {at!r}")
    if abs(micros) > _MICROS_MAX:
        raise ValueError(f"{at} is over 285 years from 1970; a number counts milliseconds")
    return micros


def _keep_winner(winners: dict[Any, _Write], write: _Write, bias: Bias) -> int:
    """Returns how the number of members has changed."""
    old = winners.get(write.name)
    if old and (write.micros, write.present == (bias == "add")) <= (old.micros, False):
        return 0
    winners[write.name] = write
    return write.present - bool(old and old.present)


class _Memory:
    def __init__(self, bias: Bias, writes: Iterable[_Write] = ()) -> None:
        self._bias, self._lock = bias, threading.Lock()
        self._winners: dict[Hashable, _Write] = {write.name: write for write in writes}
        self._members = sum(write.present for write in self._winners.values())

    def __reduce__(self) -> tuple[Any, ...]:
        return _Memory, (self._bias, self.winners())  # a lock cannot be pickled or copied

    def __str__(self) -> str:
        return "memory"

    def record(self, writes: Sequence[_Write], *, must_win: bool = False) -> None:
        with self._lock:
            for write in map(self._latest, writes) if must_win else writes:
                self._members += _keep_winner(self._winners, write, self._bias)

    def winner(self, name: Any) -> _Write | None:
        return self._winners.get(name)

    def winners(self) -> list[_Write]:
        with self._lock:
            return list(self._winners.values())

    def count_members(self) -> int:
        return self._members

    def _latest(self, write: _Write) -> _Write:
        old = self._winners.get(write.name)
        if old and old.present != write.present and old.micros >= write.micros:
            return write._replace(micros=old.micros + 1)
        return write


# KEYS: additions, removals, bias. ARGV: bias, must win, then (key number, score, member) for each
# write. A set with no bias key lets add win, so that key is written only for the other choice.
_RECORD: Final = """
local bias = redis.call('GET', KEYS[3])
if not bias and ARGV[1] == 'remove' and redis.call('EXISTS', KEYS[1], KEYS[2]) == 0 then
  bias = ARGV[1]
  redis.call('SET', KEYS[3], bias)
end
if (bias or 'add') == ARGV[1] then
  for i = 3, #ARGV, 3 do
    local side, score, member = tonumber(ARGV[i]), tonumber(ARGV[i + 1]), ARGV[i + 2]
    local rival = ARGV[2] == '1' and redis.call('ZSCORE', KEYS[3 - side], member)
    if rival then score = math.max(score, rival + 1) end
    redis.call('ZADD', KEYS[side], 'GT', string.format('%.0f', score), member)
  end
end
return bias or 'add'
"""
_WRITES_PER_SCRIPT: Final = 1000  # a script holds up every other client of the server


class _Redis:
    """Two sorted sets, each with the highest score that a member was written with."""

    def __init__(self, client: "Redis", prefix: str, bias: Bias) -> None:
        self._client, self._prefix, self._bias = client, prefix, bias
        self._keys = [f"{prefix}_lww_{name}" for name in ("additions", "removals", "bias")]
        self._record = client.register_script(_RECORD)
        self._check_bias(self._record(self._keys, [bias]))

    def __str__(self) -> str:
        return f"Redis under {self._prefix!r}"

    def record(self, writes: Sequence[_Write], *, must_win: bool = False) -> None:
        # Every element is checked before the first is written.
        flat = [(1 if present else 2, micros, _member(name)) for name, micros, present in writes]
        for start in range(0, len(flat), _WRITES_PER_SCRIPT):
            fields = [
                field for write in flat[start : start + _WRITES_PER_SCRIPT] for field in write
            ]
            self._check_bias(self._record(self._keys, [self._bias, int(must_win), *fields]))

    def winner(self, name: Any) -> _Write | None:
        if not isinstance(name, str):
            return None
        scores = self._read(lambda pipeline, key: pipeline.zscore(key, _member(name)))
        found = self._settle([] if score is None else [(name, score)] for score in scores)
        return found[0] if found else None

    def winners(self) -> list[_Write]:
        return self._settle(
            self._read(lambda pipeline, key: pipeline.zrange(key, 0, -1, withscores=True))
        )

    def count_members(self) -> int:
        return sum(write.present for write in self.winners())

    def _read(self, ask: Callable[[Any, str], object]) -> list[Any]:
        """Ask both sorted sets in one transaction, so that no write falls between."""
        with self._client.pipeline(transaction=True) as pipeline:
            for key in self._keys[:2]:
                ask(pipeline, key)
            pipeline.get(self._keys[2])
            answers: list[Any] = pipeline.execute()
        self._check_bias(answers.pop() or self._bias)
        return answers

    def _settle(self, sides: Iterable[Iterable[tuple[bytes | str, float]]]) -> list[_Write]:
        winners: dict[str, _Write] = {}
        for present, side in zip((True, False), sides, strict=True):
            for member, score in side:
                _keep_winner(winners, _Write(_text(member), int(score), present), self._bias)
        return list(winners.values())

    def _check_bias(self, stored: bytes | str) -> None:
        if (bias := _text(stored)) != self._bias:
            raise ValueError(f"the set under {self._prefix!r} exists with bias={bias!r}")


def _member(name: object) -> bytes:
    if not isinstance(name, str):
        kind = type(name).__name__
        raise TypeError(f"Redis holds text; for a {kind}, give `marshal` and `unmarshal`")
    return name.encode()


def _text(reply: bytes | str) -> str:
    """A client gives either, according to its `decode_responses`."""
    return reply.decode() if isinstance(reply, bytes) else reply
