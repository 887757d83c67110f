"""One attempt at a call, within what the operator allows.

Secrets exist only in here. They are filled in on the way out, for the destination that they are
tied to and no other, and taken out of every result, failure and log line on the way back.
"""

from __future__ import annotations

import asyncio
import inspect
import logging
import traceback
from functools import partial
from typing import TYPE_CHECKING, Final

from yarl import URL

from foldbox.schemas.calls import NETWORK_ACTIONS, Request
from foldbox.schemas.values import Json
from foldbox.streams.calls import answers
from foldbox.streams.calls.actions import ACTIONS
from foldbox.streams.calls.attempts import Attempt, CallFailed, NotSetUp
from foldbox.streams.calls.destinations import Destination, origin_of, parse_url
from foldbox.streams.calls.redaction import Redactor
from foldbox.streams.calls.settings import ACTION, Calls
from foldbox.streams.calls.threads import Threads

if TYPE_CHECKING:
    from foldbox.streams.calls.amqp import Amqp
    from foldbox.streams.calls.http import Http

logger = logging.getLogger(__name__)

_SCHEMES: Final = {"http": "http", "getJSON": "http", "amqp": "amqp"}


class Sender:
    """It opens connections and threads, and imports their libraries, at their first use."""

    def __init__(self, settings: Calls) -> None:
        self._settings, self._secrets = settings, settings.secrets
        self._allowed = [Destination.parse(each) for each in settings.allow]
        self._ties = {
            name: Destination.parse(secret.to)
            for name, secret in settings.secrets.items()
            if not secret.to.startswith(ACTION)
        }
        self._redactors: dict[frozenset[str], Redactor] = {}
        self._threads: dict[str, Threads] = {}
        self._http: Http | None = None
        self._amqp: Amqp | None = None

    async def close(self) -> None:
        for threads in self._threads.values():
            threads.close()
        for client in self._http, self._amqp:
            if client:
                await client.close()

    async def send(self, request: Request, attempt: Attempt) -> Json:
        """The result. Raises only `CallFailed`. Both can be stored, and hold no secret."""
        arguments = request.filled(self._value_of) if request.splices else request.arguments
        url = parse_url(arguments[0]) if request.action in NETWORK_ACTIONS else None
        reached = [] if url is None else [url]
        try:
            if url is None:
                result = await self._run(request, arguments, attempt)
            else:
                result = await self._transmit(request, reached, arguments[1:], attempt)
            return answers.redacted(result, self._redactor(request, reached))
        except CallFailed as error:
            failure = error
        except asyncio.CancelledError:
            raise
        except BaseException as error:  # not even an action's `sys.exit` may stop the worker
            if attempt.attempt == 1:
                trace = "".join(traceback.format_exception(error)).rstrip()
                trace = self._redactor(request, reached).text(trace)
                logger.warning("%s raised for %r:\n%s", request.action, attempt.machine, trace)
            failure = answers.failure_from(error)
        raise answers.cleaned(failure, self._redactor(request, reached))

    async def _run(self, request: Request, arguments: list[Json], attempt: Attempt) -> Json:
        name = request.action
        if (action := ACTIONS.get(name)) is None:
            raise NotSetUp(f"there is no action {name}; load its module with --app or app=")
        for splice in request.splices:
            if self._secrets[splice.secret].to != ACTION + name:
                raise self._misdirected(splice.secret)
        work = partial(action.function, *arguments, **action.keywords(arguments, attempt))
        if action.is_async:
            return await work()
        if name not in self._threads:
            self._threads[name] = Threads(name, self._settings.concurrency)
        result = await self._threads[name].run(work)
        return await result if inspect.iscoroutine(result) else result  # as from a plain decorator

    async def _transmit(
        self, request: Request, reached: list[URL], arguments: list[Json], attempt: Attempt
    ) -> Json:
        """`reached` has the call's URL, and gains each one that a redirect leads to."""

        def follow(redirect: URL) -> None:
            self._permit(request, redirect)
            reached.append(redirect)

        self._permit(request, url := reached[0])
        if request.action == "amqp":
            self._amqp = self._amqp or _new_amqp()
            return await self._amqp.send(url, arguments, attempt)
        self._http = self._http or _new_http()
        as_json = request.action == "getJSON"
        return await self._http.send(url, arguments, attempt, follow, as_json=as_json)

    def _permit(self, request: Request, url: URL) -> None:
        for splice in request.splices:  # first, as one may be in the host that is named below
            if not ((tie := self._ties.get(splice.secret)) and tie.covers(url)):
                raise self._misdirected(splice.secret)
        if not url.scheme.startswith(scheme := _SCHEMES[request.action]):
            raise CallFailed(f"the URL must start with {scheme}:// or {scheme}s://")
        if not any(each.covers(url) for each in self._allowed):
            known = any(each.shares_origin(url) for each in self._allowed)
            place = f"{'this path on ' if known else ''}{origin_of(url)}"
            fix = "list it with --allow or Calls(allow=...)"
            raise NotSetUp(f"{place} is not an allowed destination; {fix}")

    def _value_of(self, name: str) -> str:
        if name not in self._secrets:
            raise NotSetUp(
                f"there is no secret {name}; give it with --secret or Calls(secrets=...)"
            )
        return self._secrets[name].value

    def _misdirected(self, name: str) -> NotSetUp:
        return NotSetUp(f"the secret {name} is tied to another destination")

    def _redactor(self, request: Request, reached: list[URL]) -> Redactor:
        """For all that the other side can know: it may echo what an earlier call has sent."""
        if not reached:
            to = ACTION + request.action
            names = frozenset([name for name, secret in self._secrets.items() if secret.to == to])
        else:
            ties = self._ties.items()
            names = frozenset(name for name, tie in ties if any(map(tie.shares_origin, reached)))
        if names not in self._redactors:
            self._redactors[names] = Redactor({name: self._value_of(name) for name in names})
        return self._redactors[names]


def _new_http() -> Http:
    from foldbox.streams.calls.http import Http

    return Http()


def _new_amqp() -> Amqp:
    try:
        from foldbox.streams.calls.amqp import Amqp
    except ImportError:
        raise NotSetUp("aio-pika is missing; install foldbox[amqp]") from None
    return Amqp()
