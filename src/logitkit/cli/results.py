"""Results as text, as JSON, and as columns beside the input's."""

from typing import TYPE_CHECKING, Any

from logitkit.errors import warn
from logitkit.text import aligned, number

if TYPE_CHECKING:
    from logitkit.data.dataset import Dataset
    from logitkit.model.model import Model
    from logitkit.model.records import Step


def as_text(result: Any) -> str:
    """A pandas table or series, or a mapping to numbers."""
    if not hasattr(result, "columns"):
        return aligned([[name.replace("_", " "), _figure(value)] for name, value in result.items()])
    corner = " \\ ".join(filter(None, [":".join(filter(None, result.index.names)), result.columns.name]))
    rows = [[_label(name), *map(_figure, values)] for name, values in zip(result.index, result.to_numpy(float))]
    return aligned([[corner, *map(str, result.columns)], *rows])


def _label(name: Any) -> str:
    return ":".join(map(str, name)) if isinstance(name, tuple) else str(name)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) < 1e15 and (value % 1 == 0 or abs(value) >= 1e5) else number(value)


def as_data(result: Any) -> Any:
    """A pandas table becomes an object of rows."""
    if hasattr(result, "columns"):
        return {_label(name): row for name, row in result.rename(columns=str).to_dict("index").items()}
    if isinstance(result, dict):
        return {name: as_data(value) for name, value in result.items()}
    return result.to_dict() if hasattr(result, "to_dict") else result


def with_columns(dataset: Dataset | None, added: dict[str, Any], as_text: bool) -> Any:
    """The input's cells stay as they are. With `as_text`, the added ones are made safe for a spreadsheet."""
    import pyarrow as pa

    from logitkit.data.files.writing import for_spreadsheets

    names: list[str] = []
    columns = []
    if dataset and dataset.table:
        names = list(dataset.table.names)
        columns = [dataset.table.column_at(position) for position in range(len(names))]
    elif dataset:
        names, columns = ["label"], [pa.array(dataset.labels)]
    for wanted, values in added.items():
        name = next(
            name for name in (wanted, *(f"{wanted}_{n}" for n in range(2, len(names) + 3))) if name not in names
        )
        if name != wanted:
            warn(f"The data already has a column {wanted!r}, so the new one is {name!r}.")
        column = values if isinstance(values, pa.Array) else pa.array(values, from_pandas=True)
        column = column.cast(pa.string()) if pa.types.is_null(column.type) else column
        names.append(name)
        columns.append(for_spreadsheets(column) if as_text else column)
    return pa.table(columns, names)


def evaluation_as_text(results: dict[str, Any]) -> str:
    tables = {name: value for name, value in results.items() if hasattr(value, "columns")}
    shown = [table for name, table in tables.items() if name != "calibration_curve"]
    return "\n\n".join(map(as_text, [{name: results[name] for name in results if name not in tables}, *shown]))


def steps_as_text(steps: list[Step]) -> str:
    lines = [
        [f"{own.action} {own.term}", str(own.df or ""), "" if own.p is None else number(own.p, 2)]
        + [f"{value:.2f}" for value in (own.deviance, own.aic, own.bic)]
        for own in steps
    ]
    return aligned([["", "df", "p", "deviance", "AIC", "BIC"], *lines])


def model_as_json(model: Model) -> dict[str, Any]:
    from msgspec.structs import asdict

    if model.outcome.is_multinomial:
        views = {str(key): _by_name(view) for key, view in model.class_views().items()}
        tables = {
            key: own and {name: view[key] for name, view in views.items()}
            for key, own in next(iter(views.values())).items()
        }
        tables |= {"classes": model.classes, "reference_class": model.reference_class}
    else:
        tables = _by_name(model)
    if model.outcome.family_name == "ordinal":
        thresholds, names = model.threshold_columns()
        by_name = [dict(zip(names, own.tolist())) for own in thresholds.values()]
        tables |= {"classes": model.classes, "thresholds": by_name[0], "threshold_se": by_name[1]}
    if absorbed := model.absorbed:
        counts = zip(absorbed.factors.items(), absorbed.n_separated)
        tables["absorbed"] = {
            name: {"n_levels": len(own.counts), "n_separated": count} for (name, own), count in counts
        }
    if model.encoder.binned:
        from logitkit.model.card import bin_columns

        columns = bin_columns(model)
        tables["bins"] = [dict(zip(columns, line)) for line in zip(*columns.values())]
    if card := model.card:
        tables |= {name: own for name, own in asdict(card).items() if name != "points"}
    return {
        "target": model.outcome.name,
        "event": model.event,
        "family": model.outcome.family_name,
        "method": model.method,
        "alpha": model.alpha,
        "converged": model.converged,
        "iterations": model.run.losses.size,
        "loss": model.run.losses[-1],
        "minimum_loss": model.run.least_loss,
        "n_rows": model.n_rows,
        **tables,
        **asdict(model.goodness),
        "pseudo_r2": model.pseudo_r2,
        **asdict(model.findings),
        "separation": model.separation,
        "aliased": model.aliased,
    }


def _by_name(model: Model) -> dict[str, Any]:
    columns: dict[str, Any] = {"coef": model.estimates, "se": None, "pvalues": None}
    if not isinstance(model.errors, str):
        columns |= {"se": model.errors.se, "pvalues": model.all_pvalues(), **model.limits(0.95)}
    names = model.names
    return {
        key: None if own is None else dict(zip(names, model.named_part(own).tolist())) for key, own in columns.items()
    }
