import time

import pytest

from peakscope.core.errors import PeakScopeError
from peakscope.core.steps import manage
from peakscope.core.store.jobs import Job, Status, active_job, start_job
from peakscope.core.store.runs import run_ids


def wait(job, until):
    deadline = time.monotonic() + 180
    while not until(status := job.status()):
        assert time.monotonic() < deadline, status
        time.sleep(0.1)
    return status


def test_a_training_reports_its_curves_and_stops(imported):
    job = start_job(imported, "train", {"epochs": 10_000, "patience": 10_000})
    status = wait(job, lambda s: len(s.details.get("history", ())) > 1 or not s.active)
    assert status.stage.startswith("Training on")
    assert status.seconds_left > 0
    assert active_job(imported) == job
    with pytest.raises(PeakScopeError, match="busy"):
        manage.delete_project(imported)
    job.stop()
    assert wait(job, lambda s: not s.active).state == "stopped"
    assert run_ids(imported) == []


def test_a_failed_job_gives_its_cause(imported):
    status = wait(start_job(imported, "import", {"files": ["/no/such.h5"]}), lambda s: not s.active)
    assert (status.state, status.error) == ("failed", "There is no file or folder at /no/such.h5.")


def test_a_killed_job_is_seen_to_be_dead(tmp_path):
    job = Job(tmp_path / "1-train.json")
    job.file.write_text("{}")
    job.report(Status("running"))
    with job.lock:
        assert job.status().active
    assert "interrupted" in job.status().error
