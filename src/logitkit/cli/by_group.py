"""`logitkit fit --by`."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from .console import check_outputs, print_json, print_text, running
from .sources import as_file, local_files

if TYPE_CHECKING:
    from logitkit.model.by_group import GroupFits


def fit_by_group(
    data: str,
    target: str | None,
    by: list[str],
    keywords: dict[str, Any],
    save: Path | None,
    table: Path | None,
    plots: dict[str, Path],
    json: bool,
) -> None:
    from logitkit.fitting.by_group import fit_each

    with running(), as_file(data) as path:
        check_outputs([save, table, *plots.values()], local_files(path, keywords))
        for file in plots.values():
            from logitkit.report.charts.canvas import picture_format

            picture_format(file)
        fits = fit_each(path, target, by, **keywords)
        if save:
            fits.save(save)
        if table:
            from logitkit.data.files.writing import write_columns

            write_columns(_as_columns(fits), table)
        for name, file in plots.items():
            fits.plot_coefficient(name, file)
    if not json:
        return print_text(fits.summary())
    labels, tables, notes = fits.column_labels, _tables(fits), _notes(fits)
    groups = [
        {"group": key, "n_rows": int(fits.row_counts[at]), "note": notes[at]}
        | {kind: dict(zip(labels, values[at].tolist())) for kind, values in tables.items()}
        for at, key in enumerate(fits)
    ]
    about = {"target": fits.outcome.name, "event": fits.outcome.event, "by": [own.name for own in fits.by]}
    return print_json(about | {"groups": groups})


def _tables(fits: GroupFits) -> dict[str, Any]:
    errors = {} if fits.why_no_errors else {"se": fits.standard_errors, "pvalues": fits.all_pvalues}
    return {"coef": fits.estimates} | errors


def _notes(fits: GroupFits) -> list[str | None]:
    return [" ".join(fits.troubles.get(at, {}).values()) or None for at in range(len(fits))]


def _as_columns(fits: GroupFits) -> dict[str, Any]:
    figures = {"n_rows": fits.row_counts}
    for kind, values in _tables(fits).items():
        figures |= {f"{kind.replace('pvalues', 'p')} {label}": own for label, own in zip(fits.column_labels, values.T)}
    added = figures | {"note": _notes(fits)}
    keys = {own.name + "_" * (own.name in added): list(levels) for own, levels in zip(fits.by, zip(*fits.levels))}
    return keys | added
