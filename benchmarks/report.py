"""Put a table between its markers in docs/benchmarks.md."""

import re
from pathlib import Path

import pandas as pd

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def write_section(name: str, table: pd.DataFrame) -> None:
    cells = table.fillna("").astype(str)
    rows = [["", *cells.columns], ["---"] * (cells.shape[1] + 1), *cells.itertuples()]
    text = "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)
    print(f"\n{name}\n{text}")
    section = re.compile(rf"(<!-- {name} -->\n).*?(<!-- end -->)", re.DOTALL)
    page = PAGE.read_text(encoding="utf-8")
    PAGE.write_text(section.sub(lambda m: f"{m[1]}{text}\n{m[2]}", page), encoding="utf-8")
