import shutil

import pytest
from hypothesis import settings

from helpers import small, write_h5ad
from peakscope.core.models.device import available_devices
from peakscope.core.steps import run_step
from peakscope.core.store.project import WORKSPACE_VARIABLE, Project

settings.register_profile("quick", max_examples=25, derandomize=True, deadline=None, database=None)
settings.load_profile("quick")


@pytest.fixture(autouse=True)
def workspace(tmp_path, monkeypatch):
    monkeypatch.setenv(WORKSPACE_VARIABLE, str(tmp_path / "workspace"))
    return tmp_path / "workspace"


@pytest.fixture(params=available_devices())
def device(request):
    return request.param


@pytest.fixture
def imported(workspace, tmp_path):
    project = Project(workspace / "study")
    run_step("import", project, {"files": [str(write_h5ad(small(), tmp_path / "small.h5ad"))]})
    return project


@pytest.fixture(scope="session")
def _trained_once(tmp_path_factory):
    folder = tmp_path_factory.mktemp("trained")
    project = Project(folder / "study")
    run_step("import", project, {"files": [str(write_h5ad(small(), folder / "small.h5ad"))]})
    run_step("train", project, {"batch": "batch"})
    return project


@pytest.fixture
def trained(_trained_once, workspace):
    """A copy, so every test of it also shows that a project can be moved."""
    return Project(shutil.copytree(_trained_once.folder, workspace / "study"))
