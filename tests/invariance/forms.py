"""The forms in which one table may reach a fit."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyreadstat

from .cases import CATEGORIES


def _shuffled_index(rows):
    return rows.set_axis([f"row {number}" for number in np.random.default_rng(0).permutation(len(rows))])


TABLES = {
    "polars": pl.from_pandas,
    "lazy": lambda rows: pl.from_pandas(rows).lazy(),
    "arrow": pa.table,
    "dict": lambda rows: rows.to_dict("list"),
    "series": lambda rows: dict(_shuffled_index(rows).items()),
    "categorical": lambda rows: rows.astype(dict.fromkeys(CATEGORIES, "category")),
}


def _csv(name="rows.csv", change=lambda rows: rows, **settings):
    def write(rows, folder):
        change(rows).to_csv(folder / name, index=False, **settings)
        return folder / name

    return write


def _with_amounts(rows):
    return rows.assign(u=[f"${value!r}" for value in rows.u], time=[f"{value:,}" for value in rows.time])


def _parquet(rows, folder):
    _shuffled_index(rows).to_parquet(folder / "rows.parquet", row_group_size=50)
    return folder / "rows.parquet"


def _hive(ending):
    """Folders by a column that no model uses keep the rows in order."""

    def write(rows, folder):
        for third, own in rows.groupby(3 * np.arange(len(rows)) // len(rows)):
            (part := folder / ending / f"third={third}").mkdir(parents=True, exist_ok=True)
            getattr(own, f"to_{ending}")(part / f"rows.{ending}", index=False)
        return folder / ending

    return write


def _xlsx(rows, folder):
    with pd.ExcelWriter(folder / "rows.xlsx") as book:
        rows.to_excel(book, index=False, startrow=2, startcol=1)
    return folder / "rows.xlsx"


def _labelled(ending):
    def write(rows, folder):
        codes = {name: pd.factorize(rows[name], sort=True) for name in CATEGORIES}
        labels = {name: dict(enumerate(levels)) for name, (_, levels) in codes.items()}
        coded = rows.assign(**{name: own for name, (own, _) in codes.items()})
        getattr(pyreadstat, f"write_{ending}")(coded, folder / f"rows.{ending}", variable_value_labels=labels)
        return folder / f"rows.{ending}"

    return write


FILES = {
    "csv": _csv(),
    "commas": _csv(sep=";", decimal=","),
    "spaces": _csv(sep=" ", na_rep="NA"),
    "zip": _csv("rows.csv.zip"),
    "amounts": _csv(change=_with_amounts),
    "parquet": _parquet,
    "hive-csv": _hive("csv"),
    "hive-parquet": _hive("parquet"),
    "xlsx": _xlsx,
    "stata": _labelled("dta"),
    "spss": _labelled("sav"),
}


def stored(case, folder):
    """The data, and the options to read it with."""
    form, reading = case.storage.split()[0], {"memory": 1} if case.storage.endswith("parts") else {}
    if form in FILES:
        return FILES[form](case.data, folder), reading
    return TABLES.get(form, lambda rows: rows)(case.data), reading
