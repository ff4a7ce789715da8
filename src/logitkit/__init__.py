"""Logistic regression: exact, fast, and plain about data that has no answer."""

from .errors import ConvergenceError, DataError, DataWarning, SeparationError, SeparationWarning

# Imports are most of a small job's time, so each name loads on first use.
lazy from .estimators.logistic import LogisticRegression
lazy from .estimators.online import OnlineLogisticRegression
lazy from .estimators.validated import LogisticRegressionCV
lazy from .export.side_by_side import table
lazy from .fitting.by_group import fit_each
lazy from .fitting.fit import fit, path
lazy from .fitting.scorecard import scorecard
lazy from .fitting.screening import screen
lazy from .fitting.selection import select
lazy from .fitting.warm_up import warm_up
lazy from .model.by_group import GroupFits
lazy from .model.coefficient_path import Path
lazy from .model.model import Model
lazy from .model.storage import load
lazy from .report.charts.descent import plot_descent
lazy from .report.charts.fitting import plot_loss
lazy from .report.charts.papers import plot_forest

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
