"""Do the step that a job file names, and record how it ended."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from typing import Any

from filelock import Timeout

from ..analysis.settings import STRICT, parse_settings, read_settings
from ..errors import PeakScopeError, Stopped, explain
from ..store.files import discard
from ..store.jobs import Job
from ..store.project import Project
from . import run_step
from .progress import JobProgress


@STRICT
@dataclass(frozen=True)
class JobFile:
    step: str
    project: str
    settings: dict[str, Any] = field(default_factory=dict)


def run_job(job: Job) -> dict[str, Any]:
    order = parse_settings(JobFile, read_settings(job.file))
    project = Project((job.file.parent / order.project).resolve())
    progress = JobProgress(job)
    status = progress.status
    with ExitStack() as ending:
        try:
            ending.enter_context(job.lock.acquire(timeout=5))
        except Timeout:
            raise PeakScopeError(f"The job {job.file.name} is running already.") from None
        ending.callback(discard, job.beside(".stop"))
        ending.callback(job.report, status)
        try:
            progress("Loading")
            status.result = run_step(order.step, project, order.settings, progress)
            status.state = "done"
        except (Stopped, KeyboardInterrupt):
            status.state = "stopped"
            raise
        except Exception as error:
            status.state, status.error = "failed", explain(error)
            raise
    return status.result
