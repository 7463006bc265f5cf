"""Watching a job. Pages only read its files, so a reloaded page finds it again."""

from typing import Any

import streamlit as st

from peakscope.core.steps.warm_up import is_warming_up
from peakscope.core.store.jobs import Job, Status, active_job, last_job, start_job
from peakscope.core.store.project import Project

from .frame import plain

CURVES = {
    "transform": [{"fold": ["training", "validation"], "as": ["cells", "loss"]}],
    "mark": {"type": "line", "point": {"size": 18}},
    "encoding": {
        "x": {
            "field": "epoch",
            "type": "quantitative",
            "title": "Epoch",
            "axis": {"tickMinStep": 1},
        },
        "y": {
            "field": "loss",
            "type": "quantitative",
            "title": "Loss per cell",
            "scale": {"zero": False},
        },
        "color": {
            "field": "cells",
            "title": None,
            "scale": {"domain": ["training", "validation"], "range": ["#2b86c5", "#e69f00"]},
            "legend": {"orient": "top"},
        },
    },
}


def show_curves(history: list[dict[str, float]], height: int = 300) -> None:
    """Drawn by Vega, which updates in place where a Plotly chart would flicker."""
    st.vega_lite_chart(history, CURVES, height=height)


def begin(project: Project, step: str, settings: dict[str, Any]) -> None:
    """Start a job, unless one is running: a double click must not start two."""
    if not active_job(project):
        start_job(project, step, settings)


def show_job(project: Project, *steps: str) -> Status | None:
    """Show the newest job of these steps: its progress, or why it failed."""
    job = last_job(project, *steps)
    if job is None:
        return None
    status = job.status()
    if status.active:
        _watch(job)
    elif status.state == "failed":
        st.error(plain(status.error))
    elif status.state == "stopped":
        st.info("Stopped. Nothing from that work was kept.")
    return status


def wait_for(project: Project, *steps: str) -> None:
    """End the page here while one of these steps is running."""
    status = show_job(project, *steps)
    if status and status.active:
        st.stop()


@st.fragment(run_every=0.5)
def _watch(job: Job) -> None:
    status = job.status()
    if not status.active:
        st.rerun()
    text = "Stopping" if job.stop_asked else status.stage
    if status.seconds_left is not None:
        text += f" · about {_duration(status.seconds_left)} left"
    with st.container(border=True):
        with st.container(horizontal=True, vertical_alignment="bottom"):
            st.progress(status.done or 0.0, plain(text))
            st.button("Stop", on_click=job.stop, disabled=job.stop_asked)
        if history := status.details.get("history"):
            show_curves(history)
        first_time = " The first UMAP after installing takes a minute longer." * is_warming_up()
        st.caption(f"You can close this tab: the work goes on.{first_time}")


def _duration(seconds: float) -> str:
    if seconds < 90:
        return f"{max(1, round(seconds))} s"
    return f"{seconds / 60:.0f} min" if seconds < 5400 else f"{seconds / 3600:.1f} h"
