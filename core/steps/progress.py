"""How a step tells what it is doing."""

import sys
import time
from typing import Any

from ..errors import Stopped
from ..store.jobs import Job, Status

SECONDS_BETWEEN_REPORTS = 0.25


class Progress:
    """Keeps the status, estimates the time left, and tells nobody. Subclasses do."""

    def __init__(self) -> None:
        self.status = Status("running")
        self._shown = 0.0
        self._first: tuple[float, float] | None = None

    def __call__(self, stage: str, done: float | None = None, **details: Any) -> None:
        status, now = self.status, time.monotonic()
        new_stage = stage != status.stage
        if new_stage:
            self._first = None
        status.stage, status.done, status.seconds_left = stage, done, None
        status.details |= details
        if done is not None:
            began, from_share = self._first = self._first or (now, done)
            if done > from_share:
                status.seconds_left = (now - began) / (done - from_share) * (1 - done)
        if new_stage or now - self._shown > SECONDS_BETWEEN_REPORTS:
            self._shown = now
            self.show(new_stage)

    def show(self, new_stage: bool) -> None:
        """Called at each new stage, and a few times a second within one."""


class TerminalProgress(Progress):
    """On stderr: a line per stage, and one per tenth of a stage."""

    _tenths = 0

    def show(self, new_stage: bool) -> None:
        status = self.status
        tenths = int((status.done or 0) * 10)
        if new_stage:
            print(status.stage, file=sys.stderr, flush=True)
        elif tenths > self._tenths:
            print(
                f"  {status.done:.0%}, {status.seconds_left or 0:.0f} s left",
                file=sys.stderr,
                flush=True,
            )
        self._tenths = tenths


class JobProgress(TerminalProgress):
    """Also in the job's status file. It is here that a job stops when asked to."""

    def __init__(self, job: Job) -> None:
        super().__init__()
        self.job = job

    def show(self, new_stage: bool) -> None:
        if self.job.stop_asked:
            raise Stopped
        super().show(new_stage)
        self.job.report(self.status)
