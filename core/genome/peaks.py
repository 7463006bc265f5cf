"""Peak coordinates: reading them from names, writing them, and merging sets by overlap."""

from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd

# The last two integers are the span. Cell Ranger puts the build first when there are two species.
PEAK_NAME = r"^\s*(?P<chrom>\S+?)[:_\-\s](?P<start>\d{1,12})[:_\-\s](?P<end>\d{1,12})\s*$"
# Whole numbers as pandas and R write them. A spreadsheet's 1.23457E+08 is rounded, and is refused.
AS_FLOAT = r"(?<=[:_\-\s])\d+(\.0|(\.\d+)?e\+0\d)(?=[:_\-\s]|$)"
SPAN = ["chrom", "start", "end"]


def parse_peaks(names: Iterable[str]) -> pd.DataFrame:
    """One row per name, with `chrom`, `start` and `end`, all missing where it names no span."""
    text = pd.Series(list(names), dtype="string")
    text = text.str.replace(AS_FLOAT, lambda number: f"{float(number[0]):.0f}", regex=True)
    spans = text.str.extract(PEAK_NAME).astype({"start": "Int64", "end": "Int64"})
    # Ensembl's 1, X and MT are UCSC's chr1, chrX and chrM.
    plain = spans["chrom"].str.extract(r"(?i)^(?:chr)?(\d{1,2}|[XYM])T?$")[0]
    spans["chrom"] = ("chr" + plain.str.upper()).fillna(spans["chrom"])
    return spans.where((spans["end"] > spans["start"]).fillna(False))


def name_peaks(spans: pd.DataFrame) -> pd.Index:
    """Names like `chr1:100-600`."""
    chrom, start, end = (spans[column].astype(str) for column in SPAN)
    return pd.Index(chrom + ":" + start + "-" + end)


def merge_by_overlap(sets: Sequence[pd.DataFrame]) -> tuple[pd.DataFrame, list[np.ndarray]]:
    """Join overlapping half-open spans. Return the union, and each set's rows in it."""
    spans = pd.concat([s[SPAN] for s in sets], ignore_index=True)
    ordered = spans.astype({"chrom": str, "start": int, "end": int}).sort_values(SPAN)
    reach = ordered.groupby("chrom")["end"].cummax().groupby(ordered["chrom"]).shift()
    place = (~(ordered["start"] < reach)).cumsum() - 1
    union = ordered.groupby(place).agg({"chrom": "first", "start": "min", "end": "max"})
    places = np.split(place.sort_index().to_numpy(), np.cumsum([len(s) for s in sets])[:-1])
    return union.set_axis(name_peaks(union)), places
