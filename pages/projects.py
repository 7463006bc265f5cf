"""Projects: create, open, rename and delete, or try the demo."""

import streamlit as st

from peakscope.core.steps import manage
from peakscope.core.store.project import Project, list_projects, workspace
from peakscope.pages.widgets.frame import current_project, go_to, plain, plain_errors
from peakscope.pages.widgets.jobs import begin


@st.dialog("Rename the project")
def rename(project: Project) -> None:
    with st.form("rename", border=False), plain_errors():
        name = st.text_input("New name", project.read().name, max_chars=manage.LONGEST_NAME)
        if st.form_submit_button("Save", type="primary"):
            manage.rename_project(project, name)
            st.rerun()


@st.dialog("Delete the project?")
def delete(project: Project) -> None:
    st.markdown(
        f"**{plain(project.read().name)}** and all of its runs and comparisons will be deleted for "
        f"good, with everything in {plain(project.folder)}. "
        "The files that you imported it from stay."
    )
    with st.container(horizontal=True):
        confirmed = st.button("Delete for good", type="primary")
        if st.button("Keep it"):
            st.rerun()
    if confirmed:
        with plain_errors():
            manage.delete_project(project)
            st.rerun()


def enter(project: Project) -> None:
    go_to("Explore" if project.read().active_run else "Data", project)


def card(project: Project, *, is_open: bool) -> None:
    manifest = project.read()
    samples = sum(len(source.samples) for source in manifest.sources)
    facts = [f"{sum(s.cells for s in manifest.sources):,} cells" if samples else "no data yet"]
    facts += [f"{samples} samples"] * (samples > 1) + ["trained"] * bool(manifest.active_run)
    badges = " :orange-badge[Simulated data]" * manifest.simulated + " :blue-badge[Open]" * is_open
    with st.container(border=True, horizontal=True, vertical_alignment="center"):
        about = " · ".join([*facts, f"created {manifest.created[:10]}"])
        st.markdown(
            f"**{plain(manifest.name)}**{badges}  \n:small[:gray[{about}]]", width="stretch"
        )
        if st.button("Open", key=f"open:{project.folder}"):
            enter(project)
        if st.button("Rename", key=f"rename:{project.folder}", type="tertiary"):
            rename(project)
        if st.button("Delete", key=f"delete:{project.folder}", type="tertiary"):
            delete(project)


current = current_project()
st.title("PeakScope", anchor=False)
st.markdown("From a single-cell ATAC-seq matrix to clusters and differential peaks, without code.")
start, existing = st.columns([2, 3], gap="large")

with start:
    st.header("Start", anchor=False)
    with st.form("create", clear_on_submit=True), plain_errors():
        name = st.text_input(
            "Project name", placeholder="Bone marrow, day 7", max_chars=manage.LONGEST_NAME
        )
        if st.form_submit_button("Create project", type="primary"):
            go_to("Data", manage.create_project(name))
    with st.container(border=True):
        st.markdown(
            "No data at hand? The demo is a **simulated** study: "
            "three treated and three control samples."
        )
        if st.button("Try the demo"):
            demo = manage.create_project("Demo")
            begin(demo, "demo", {})
            go_to("Explore", demo)
    with st.expander("Open a project from another folder"), plain_errors():
        if folder := st.text_input("The project's folder"):
            enter(Project.open(folder))

with existing:
    st.header("Your projects", anchor=False)
    projects = list_projects()
    outside = [current] if current and current not in projects else []
    for project in outside + projects:
        with plain_errors():
            card(project, is_open=project == current)
    if not projects:
        st.info("None yet. Create one, or try the demo.")
    st.caption(f"Projects are folders in {plain(workspace())}. Nothing leaves this computer.")
