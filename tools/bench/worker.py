"""An arena in a child process, which is replaced if it crashes, hangs or loses its GPU."""

import multiprocessing
import os
import signal
import time
from collections.abc import Mapping
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any

from results import Outcome, Status
from suite import AnyRow


class WorkerError(Exception):
    pass


def _serve(pipe: Connection, device: str, names: list[str], environment: Mapping[str, str]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.environ.update(environment)
    from arena import Arena  # The frameworks read the environment as they are imported.

    arena = Arena(device, names)
    with suppress(EOFError, ConnectionError):
        while True:
            method, arguments = pipe.recv()
            pipe.send((getattr(arena, method)(*arguments), arena.is_healthy()))


class Worker:
    def __init__(self, device: str, names: list[str], environment: Mapping[str, str]) -> None:
        """Returns at once, while the child imports the frameworks."""
        self._settings = (device, names, environment)
        self._start()

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._pipe, theirs = context.Pipe()
        self._process = context.Process(target=_serve, args=(theirs, *self._settings), daemon=True)
        self._process.start()
        theirs.close()

    def close(self, patience: float = 3) -> None:
        self._pipe.close()
        self._process.join(patience)
        self._process.kill()
        self._process.join()

    def _ask(self, deadline: float, method: str, *arguments: object) -> Any:  # noqa: ANN401
        if self._pipe.closed:
            self._start()
        healthy = False
        try:
            self._pipe.send((method, arguments))
            if not self._pipe.poll(max(deadline - time.monotonic(), 0)):
                raise WorkerError("out of time")
            answer, healthy = self._pipe.recv()
            return answer
        except (EOFError, ConnectionError):
            self._process.join(5)
            raise WorkerError(f"the process ended with status {self._process.exitcode}") from None
        finally:
            if not healthy:
                self.close(patience=0)

    def describe(self, deadline: float) -> list[str]:
        return list(self._ask(deadline, "describe"))

    def attempt(self, row: AnyRow, name: str, deadline: float, timed: bool = True) -> Outcome:
        try:
            outcome: Outcome = self._ask(deadline, "attempt", row, name, timed)
        except WorkerError as error:
            return Outcome(Status.FAILED, note=str(error))
        return outcome
