"""Turn options that are written as text into the values that the library takes."""

from collections.abc import Callable
from typing import Any

import typer

_COMMANDS_OWN = {"data", "target", "reading", "save", "report", "test", "holdout", "json", "penalty_factor", "bound"}
_COMMANDS_OWN |= {"validate", "by", "table", "select", "direction", "keep", "p_value", "refit"}


def pairs(settings: list[str] | None, convert: Callable[[str], Any], option: str, form: str) -> dict[str, Any]:
    """From `COLUMN=VALUE`. A number's column may itself hold an equals sign, and so may a level."""
    split = str.split if convert is str else str.rsplit
    try:
        found = {name: convert(value) for name, value in (split(setting, "=", 1) for setting in settings or [])}
    except ValueError:
        raise typer.BadParameter(f"write {form}", param_hint=option) from None
    if len(found) < len(set(settings or [])):
        raise typer.BadParameter("give each column once", param_hint=option)
    return found


def references(given: list[str] | None) -> Any:
    is_alone = given == ["most_frequent"]
    return "most_frequent" if is_alone else pairs(given, str, "--reference", "COLUMN=LEVEL, or most_frequent alone")


def fit_keywords(given: dict[str, Any]) -> dict[str, Any]:
    try:
        alpha = given["alpha"] if given["alpha"] in ("cv", None) else float(given["alpha"])
    except ValueError:
        raise typer.BadParameter("write a number, or cv", param_hint="--alpha") from None
    passed = {
        name: value for name, value in given.items() if name not in _COMMANDS_OWN and not name.startswith("plot_")
    }
    return passed | {
        "alpha": alpha,
        "cluster": given["cluster"] or None,
        "start": pairs(given["start"], float, "--start", "NAME=VALUE, such as Intercept=1") or None,
        "drop": given["drop"] or None,
        "categorical": given["categorical"] or None,
        "reference": references(given["reference"]),
        "cov": None if given["cov"] == "none" else given["cov"],
        "standardize": "auto" if given["standardize"] is None else given["standardize"],
        "penalty_factors": pairs(given["penalty_factor"], float, "--penalty-factor", "COLUMN=FACTOR") or None,
        "bounds": pairs(given["bound"], _bound, "--bound", "COLUMN=LOWER:UPPER, such as age=0: or age=-1:1") or None,
    }


def _bound(text: str) -> Any:
    if text in ("positive", "negative"):
        return text
    lower, upper = (float(side) if side else None for side in text.split(":"))
    return lower, upper
