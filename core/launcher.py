"""Start the app's server."""

import os
import signal
import subprocess
import sys
from pathlib import Path

from .store.project import WORKSPACE_VARIABLE

APP = Path(__file__).parents[1] / "app.py"


def launch(workspace: str | None, port: int | None, no_browser: bool) -> int:
    """Serve until interrupted, and return the server's exit status."""
    environment = dict(os.environ)
    if workspace:
        environment[WORKSPACE_VARIABLE] = str(Path(workspace).expanduser().resolve())
    command = [sys.executable, "-P", "-m", "streamlit", "run", str(APP)]
    command += [f"--server.port={port}"] if port else []
    command += ["--server.headless=true"] if no_browser else []
    with subprocess.Popen(command, env=environment) as server:
        for interrupt in (signal.SIGINT, signal.SIGTERM):
            signal.signal(interrupt, lambda *_: server.terminate())
        return server.wait()
