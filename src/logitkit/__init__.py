"""Logistic regression: exact, fast, and plain about data that has no answer."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from .errors import ConvergenceError, DataError, DataWarning, SeparationError, SeparationWarning

if TYPE_CHECKING:
    from .estimators.logistic import LogisticRegression
    from .estimators.online import OnlineLogisticRegression
    from .estimators.validated import LogisticRegressionCV
    from .export.side_by_side import table
    from .fitting.by_group import fit_each
    from .fitting.fit import fit, path
    from .fitting.scorecard import scorecard
    from .fitting.screening import screen
    from .fitting.selection import select
    from .fitting.warm_up import warm_up
    from .model.by_group import GroupFits
    from .model.coefficient_path import Path
    from .model.model import Model
    from .model.storage import load
    from .report.charts.descent import plot_descent
    from .report.charts.fitting import plot_loss
    from .report.charts.papers import plot_forest

__version__ = "0.3.0"
__all__ = [
    "ConvergenceError",
    "DataError",
    "DataWarning",
    "GroupFits",
    "LogisticRegression",
    "LogisticRegressionCV",
    "Model",
    "OnlineLogisticRegression",
    "Path",
    "SeparationError",
    "SeparationWarning",
    "fit",
    "fit_each",
    "load",
    "path",
    "plot_descent",
    "plot_forest",
    "plot_loss",
    "scorecard",
    "screen",
    "select",
    "table",
    "warm_up",
]

# Imports are most of a small job's time, so each name loads on first use.
_MODULES = {
    "LogisticRegression": "estimators.logistic",
    "LogisticRegressionCV": "estimators.validated",
    "Model": "model.model",
    "Path": "model.coefficient_path",
    "path": "fitting.fit",
    "OnlineLogisticRegression": "estimators.online",
    "plot_loss": "report.charts.fitting",
    "plot_descent": "report.charts.descent",
    "plot_forest": "report.charts.papers",
    "table": "export.side_by_side",
    "fit": "fitting.fit",
    "fit_each": "fitting.by_group",
    "GroupFits": "model.by_group",
    "scorecard": "fitting.scorecard",
    "screen": "fitting.screening",
    "select": "fitting.selection",
    "warm_up": "fitting.warm_up",
    "load": "model.storage",
}


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module 'logitkit' has no attribute {name!r}")
    globals()[name] = getattr(import_module(f".{_MODULES[name]}", __name__), name)
    return globals()[name]


def __dir__() -> list[str]:
    return __all__
