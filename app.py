"""Navigation and the page frame. Start it with the `peakscope` command."""

import importlib
from collections.abc import AsyncIterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import asynccontextmanager
from functools import cache
from pathlib import Path

import streamlit as st

from peakscope.core.steps.warm_up import start_warm_up
from peakscope.pages.widgets.frame import PAGES, page_file, plain_errors
from peakscope.pages.widgets.transfer import ROUTES

LOGO = str(Path(__file__).with_name("assets") / "logo.svg")
STYLE = "<style>[data-testid=stMainBlockContainer] {padding: 4.2rem 2rem 2rem}</style>"
HEAVY = (
    "peakscope.core.steps.train",
    "peakscope.core.steps.compare",
    "leidenalg",
    "plotly.graph_objects",
)


@cache
def libraries() -> Future:
    """Load torch and the rest while the user reads the first page."""
    return ThreadPoolExecutor(1).submit(lambda: [importlib.import_module(name) for name in HEAVY])


def main() -> None:
    st.set_page_config(page_icon=LOGO, layout="wide")
    st.logo(LOGO, size="large")
    st.html(STYLE)
    pages = [st.Page(page_file(name), title=name, default=name == PAGES[0]) for name in PAGES]
    page = st.navigation(pages, position="top")
    st.set_page_config(page_title=f"{page.title} · PeakScope")
    if page.title != PAGES[0] and not libraries().done():
        with st.spinner("Loading"):
            libraries().result()
    with plain_errors():
        page.run()
    libraries()


@asynccontextmanager
async def lifespan(_: object) -> AsyncIterator[None]:
    start_warm_up()
    yield


app = st.App(main, routes=ROUTES, lifespan=lifespan)
