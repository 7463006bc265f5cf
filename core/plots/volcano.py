"""A comparison's effects against its evidence."""

import numpy as np
import pandas as pd
import plotly.graph_objects as go

from .style import A_COLOUR, B_COLOUR, GREY, LABEL_BOX, as_text, figure

BACKGROUND_POINTS = 8000


def volcano(table: pd.DataFrame, names: tuple[str, str], picked: str | None = None) -> go.Figure:
    """Every significant peak and a sample of the rest. A point's `customdata` is its row."""
    effect, evidence = (table[c].to_numpy(np.float32) for c in ("effect", "bayes_factor"))
    called = table["significant"].to_numpy()
    rest = np.random.default_rng(0).permutation(np.flatnonzero(~called))
    sampled = "<br>(a sample is drawn)" * (len(rest) > BACKGROUND_POINTS)
    a, b = (as_text(name if len(name) <= 20 else name[:19] + "…") for name in names)
    parts = [
        (f"not significant{sampled}", GREY, rest),
        (f"more open in {b}", B_COLOUR, np.flatnonzero(called & (effect < 0))),
        (f"more open in {a}", A_COLOUR, np.flatnonzero(called & (effect >= 0))),
    ]
    traces = []
    for name, colour, rows in parts:
        shown = rows[:BACKGROUND_POINTS] if colour == GREY else rows
        traces.append(
            {
                "type": "scattergl",
                "mode": "markers",
                "x": effect[shown],
                "y": evidence[shown],
                "name": f"{len(rows):,} {name}",
                "customdata": shown.astype(np.int32),
                "text": np.array(
                    [as_text(peak) for peak in table["peak"].to_numpy()[shown]], object
                ),
                "hovertemplate": "%{text}<br>effect %{x:.3f}<extra></extra>",
                "marker": {"color": colour, "size": 4 if colour == GREY else 6},
                "unselected": {"marker": {"opacity": 1}},
            }
        )
    reach = max(0.1, float(abs(effect).max(initial=0))) * 1.08
    marks = [
        {"x": float(effect[row]), "y": float(evidence[row]), "text": as_text(picked), "ay": 30,
         "ax": -40 * float(np.sign(effect[row])), "arrowcolor": "#888", **LABEL_BOX}
        for row in np.flatnonzero(table["peak"] == picked)
    ]  # fmt: skip
    return figure(
        traces,
        xaxis={
            "title": "Difference in the probability of being open (A − B)",
            "range": [-reach, reach],
        },
        yaxis={"title": "Evidence (log Bayes factor)", "zeroline": False},
        legend={
            "x": 1,
            "xanchor": "right",
            "y": 0,
            "yanchor": "bottom",
            "traceorder": "reversed",
            "bgcolor": "rgba(0,0,0,0)",
        },
        annotations=marks,
        dragmode="pan",
    )
