"""Explore: the UMAP, coloured by any column, with a control for the number of clusters."""

import streamlit as st

from peakscope.core.plots.umap import MOST_POINTS
from peakscope.core.steps import run_step
from peakscope.pages.widgets.charts import active_run, colour_columns, coloured_umap, show, title_of
from peakscope.pages.widgets.frame import next_step, open_page, plain

RESOLUTIONS = (0.05, 0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.8, 1.0, 1.2, 1.5, 2.0, 3.0)

project = open_page("Explore")
run = active_run(project)
record, cells = run.record, run.cells()
key = f"resolution:{run.id}:{record.resolution}"


def recluster() -> None:
    run_step("cluster", project, {"run": run.id, "resolution": st.session_state[key]})
    st.session_state["colour"] = "leiden"


picture, controls = st.columns([4, 1], gap="medium")
with controls:
    colour = st.selectbox("Colour by", colour_columns(cells), format_func=title_of, key="colour")
    st.select_slider(
        "Cluster resolution",
        sorted({*RESOLUTIONS, record.resolution}),
        record.resolution,
        key=key,
        on_change=recluster,
        help="Higher values split the cells into more, smaller clusters.",
    )
    st.caption(f"{len(cells):,} cells in {cells['leiden'].nunique()} clusters, from {run.id}.")
    if len(cells) > MOST_POINTS:
        st.caption(f"A random {MOST_POINTS:,} of them are drawn.")
    for fault in record.faults:
        st.warning(plain(fault))
    next_step("Next: compare clusters", "Differential", project)
with picture:
    show(coloured_umap(run, cells[colour]), "umap", 640)
