"""Writes that are finished whole or not at all."""

import json
import os
import shutil
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ..errors import PeakScopeError


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a hidden path beside `path`, which takes its place if the block succeeds."""
    draft = draft_beside(path)
    try:
        yield draft
        for file in draft.rglob("*") if draft.is_dir() else [draft]:
            if file.is_file():
                with file.open("rb+") as written:
                    os.fsync(written.fileno())
        _replace(draft, path)
    finally:
        discard(draft)


def _replace(draft: Path, path: Path) -> None:
    for _ in range(20):
        with suppress(PermissionError):  # on Windows, for as long as a page is reading the file
            draft.replace(path)
            return
        time.sleep(0.05)
    draft.replace(path)


@contextmanager
def atomic_folder(path: Path) -> Iterator[Path]:
    with atomic(path) as draft:
        draft.mkdir(parents=True)
        yield draft


def draft_beside(path: Path) -> Path:
    return path.with_name(f".partial-{uuid.uuid4().hex[:12]}{path.suffix}")


def discard(path: Path) -> None:
    """Remove a file or a folder. A folder vanishes at once, before its contents do."""
    if path.is_dir():
        shutil.rmtree(path.rename(draft_beside(path)), ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def output_path(name: str, suffix: str) -> Path:
    """Where a user asked for a file, checked before the work rather than after it."""
    path = Path(name).expanduser().absolute()
    if path.suffix.lower() != suffix or path.is_dir():
        raise PeakScopeError(
            f"The output must be a file whose name ends in {suffix}, not {path.name}."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    return path


def write_json(path: Path, value: Any) -> None:
    with atomic(path) as draft:
        draft.write_text(json.dumps(value, indent=1), encoding="utf-8")


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes())


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="seconds")
