"""Tasks that take turns, so that what they ask of a device can be done for all of them at once.

Each is ordinary code in a thread of its own, and only one runs at a time. It runs until it calls
`ask`. When all have asked or ended, their requests are served together, and the next round begins.
"""

import threading
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextvars import ContextVar
from itertools import islice
from typing import Any, Protocol, TypeVar

from shiftbayes.devices import chosen, using

Result = TypeVar("Result")


class Server(Hashable, Protocol):
    """Answers requests, in order. Those for equal servers are put together."""

    def __call__(self, requests: Sequence[Any]) -> list[Any]: ...


class _AbandonedError(BaseException):
    """Ends a task whose answer will never come."""


class _Turn(threading.Thread):
    def __init__(self, task: Callable[[], Any]) -> None:
        super().__init__(daemon=True)
        # What cannot be done together is small work, which a CPU does sooner.
        self._task, self._choice = task, chosen()._replace(aside=True)
        self._go, self._back = threading.Semaphore(0), threading.Semaphore(0)
        self._abandoned, self._error = False, list[BaseException]()
        self.asked: tuple[Server, Sequence[Any]] | None = None
        self.answers: list[Any] = []
        self.result: Any = None

    def run(self) -> None:
        _turn.set(self)
        try:
            with using(self._choice):
                self.result = self._task()
        except BaseException as error:
            self._error.append(error)
        self._back.release()

    def ask(self, server: Server, requests: Sequence[Any]) -> list[Any]:
        self.asked = server, requests
        self._back.release()
        self._go.acquire()
        if self._abandoned:
            raise _AbandonedError
        return self.answers

    def take(self) -> None:
        """Until it asks again, or ends."""
        self.asked = None
        self._go.release() if self.ident else self.start()
        self._back.acquire()
        if self._error:
            raise self._error.pop()

    def end(self) -> None:
        self._abandoned = True
        if self.is_alive():
            self._go.release()
            self.join()


_turn: ContextVar[_Turn | None] = ContextVar("shiftbayes_turn", default=None)


def taking_turns() -> bool:
    return _turn.get() is not None


def ask(server: Server, requests: Sequence[Any]) -> list[Any]:
    """`server(requests)`, together with those of any other tasks that are taking turns."""
    turn = _turn.get()
    return turn.ask(server, requests) if turn else server(requests)


def in_turns(tasks: Sequence[Callable[[], Result]]) -> list[Result]:
    """Their results, in order. An error in one ends them all."""
    waiting = turns = list(map(_Turn, tasks))
    try:
        while waiting:
            askers: dict[Server, list[tuple[_Turn, Sequence[Any]]]] = defaultdict(list)
            for turn in waiting:
                turn.take()
                if turn.asked:
                    askers[turn.asked[0]].append((turn, turn.asked[1]))
            for server, asked in askers.items():
                answers = iter(ask(server, [one for _, requests in asked for one in requests]))
                for turn, requests in asked:
                    turn.answers = list(islice(answers, len(requests)))
            waiting = [turn for turn in waiting if turn.asked]
    finally:
        for turn in turns:
            turn.end()
    return [turn.result for turn in turns]
