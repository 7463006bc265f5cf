"""Jobs: a step in a JSON file, done by a detached process that reports through files beside it."""

import subprocess
import sys
import threading
import time
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock, Timeout

from .files import read_json, write_json
from .project import Project

START_SECONDS = 60  # a process that has not taken its lock by then never will

State = Literal["starting", "running", "done", "failed", "stopped"]


@dataclass
class Status:
    state: State = "starting"
    stage: str = "Starting"
    done: float | None = None  # the share of the stage, where that is known
    seconds_left: float | None = None
    details: dict[str, Any] = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    error: str | None = None

    @property
    def active(self) -> bool:
        return self.state in ("starting", "running")


@dataclass(frozen=True)
class Job:
    """`file` holds `step`, `settings`, and `project`, a path from the file's folder."""

    file: Path

    def beside(self, suffix: str) -> Path:
        return self.file.with_suffix(suffix)

    @property
    def step(self) -> str:
        return read_json(self.file)["step"]

    @property
    def lock(self) -> FileLock:
        """Held while the job's process lives."""
        return FileLock(self.beside(".lock"))

    def report(self, status: Status) -> None:
        write_json(self.beside(".status"), asdict(status))

    def status(self) -> Status:
        status = self._reported()
        if status.state == "starting" and time.time() - self.file.stat().st_mtime < START_SECONDS:
            return status
        if status.active and not self._alive():
            status = self._reported()  # it may have ended in between
            if status.active:
                cause = "The work was interrupted: the computer shut down or ran out of memory."
                return Status("failed", status.stage, error=f"{cause} Nothing was lost. Try again.")
        return status

    def _reported(self) -> Status:
        path = self.beside(".status")
        return Status(**read_json(path)) if path.exists() else Status()

    def _alive(self) -> bool:
        try:
            with self.lock.acquire(timeout=0):
                return False
        except Timeout:
            return True

    def stop(self) -> None:
        self.beside(".stop").touch()

    @property
    def stop_asked(self) -> bool:
        return self.beside(".stop").exists()


def start_job(project: Project, step: str, settings: dict[str, Any]) -> Job:
    job = Job(project.folder / "jobs" / f"{time.time_ns()}-{step}.json")
    job.file.parent.mkdir(exist_ok=True)
    write_json(job.file, {"step": step, "project": "..", "settings": settings})
    start_detached("peakscope.core.cli", "run", str(job.file), log=job.beside(".log"))
    return job


def start_detached(module: str, *arguments: str, log: Path) -> None:
    """Run `python -m module`, so that it outlives this process and its terminal."""
    with log.open("wb") as output:
        process = subprocess.Popen(
            [sys.executable, "-P", "-m", module, *arguments],
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            creationflags=getattr(subprocess, "DETACHED_PROCESS", 0),
        )
    threading.Thread(target=process.wait, daemon=True).start()  # leaves no zombie


def last_job(project: Project, *steps: str) -> Job | None:
    """The newest job that does one of these steps, or any."""
    files = sorted(project.folder.glob("jobs/[0-9]*.json"), reverse=True)
    return next((Job(f) for f in files if not steps or f.stem.partition("-")[2] in steps), None)


def active_job(project: Project) -> Job | None:
    jobs = map(Job, sorted(project.folder.glob("jobs/[0-9]*.json"), reverse=True)[:20])
    return next((job for job in jobs if job.status().active), None)
