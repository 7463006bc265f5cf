"""Colours and layout shared by every figure. They read on light and on dark backgrounds."""

import html
from collections.abc import Sequence
from typing import Any

import plotly.graph_objects as go

# Okabe and Ito's colours, then Paul Tol's: the first are the safest for colour-blind readers.
PALETTE = (
    "#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d9cb30", "#7b52c9",
    "#882255", "#44aa99", "#999933", "#ee6677", "#117733", "#99ddff", "#aa4499", "#ddaa77",
    "#4455aa", "#bbcc33", "#ffaabb", "#8c564b",
)  # fmt: skip
GREY = "rgba(150,155,163,0.45)"
A_COLOUR, B_COLOUR = "#d55e00", "#2b86c5"
LABEL_BOX = {"bgcolor": "rgba(255,255,255,0.85)", "font": {"color": "#1b1f24", "size": 12}}


def colours_for(labels: Sequence[str]) -> dict[str, str]:
    return {label: PALETTE[number % len(PALETTE)] for number, label in enumerate(labels)}


def as_text(text: object) -> str:
    """Users' text, which Plotly would otherwise read as markup, a template or a formula."""
    return html.escape(str(text), quote=False).replace("%{", "%&#123;").replace("$", "&#36;")


def figure(traces: list[dict[str, Any]], **layout: Any) -> go.Figure:
    frame = {
        "margin": {"l": 8, "r": 8, "t": 28, "b": 8},
        "paper_bgcolor": "rgba(0,0,0,0)",
        "plot_bgcolor": "rgba(0,0,0,0)",
        "hovermode": "closest",
        "modebar": {"bgcolor": "rgba(0,0,0,0)", "color": "#8a9099", "activecolor": B_COLOUR},
    }
    return go.Figure(traces, frame | layout)
