"""Export: the cells and their results, as a file for scanpy."""

import streamlit as st

from peakscope.core.store.dataset import open_dataset
from peakscope.core.store.jobs import active_job
from peakscope.pages.widgets.frame import open_page, plain
from peakscope.pages.widgets.jobs import begin, show_job
from peakscope.pages.widgets.transfer import download_button

project = open_page("Export")
manifest = project.read()
dataset = open_dataset(project, manifest.source_ids)
cells, peaks = len(dataset.passing_cells(manifest)), len(dataset.counts.peaks)

with st.container(border=True, width=720):
    st.header("AnnData file for scanpy", anchor=False)
    results = f", and the clusters, UMAP, latent space and factors of {manifest.active_run}"
    st.markdown(
        f"The counts of the **{cells:,}** cells that pass quality control, in all **{peaks:,}** "
        f"peaks, with every column{results if manifest.active_run else ''}."
    )
    denoised = st.checkbox(
        f"Add the denoised accessibility ({cells * peaks * 4 / 1e9:.1f} GB)",
        disabled=not manifest.active_run,
        help="The model's probability that each peak is open in each cell, "
        "free of depth and batch.",
    )
    out = project.folder / "exports" / f"{project.folder.name}.h5ad"
    settings = {"out": str(out), "denoised": denoised}
    st.button(
        "Prepare the file",
        on_click=begin,
        args=(project, "export", settings),
        disabled=bool(active_job(project)),
    )
    status = show_job(project, "export")
    # A file made before the last change to the project would not be what the text describes.
    current = out.exists() and out.stat().st_mtime >= project.last_changed()
    if status and status.state == "done" and current:
        for note in status.result["notes"]:
            st.warning(plain(note))
        download_button(f"Download ({out.stat().st_size / 1e6:,.0f} MB)", out)
        st.caption(f"It is also at {plain(out)}.")
st.caption(
    "A comparison's table downloads from the Differential page, "
    "and a figure from the camera above it."
)
