"""Bring the content of an earlier model file up to the current schema, one version at a time."""

import re
from collections.abc import Callable
from typing import Any

Content = dict[str, Any]


def migrated(model: Content, version: int) -> Content:
    for step in _STEPS[version - 1 :]:
        step(model)
    return model


def _from_1(model: Content) -> None:
    """Version 2 only added fields with defaults."""


def _from_2(model: Content) -> None:
    """Version 3 names the family, and holds findings as data."""
    outcome, findings, run = model["outcome"], model["findings"], model["run"]
    outcome["family"] = "multinomial" if outcome.pop("multinomial", False) else "binomial"
    model |= {"auxiliary": [], "estimability": {}}
    if text := findings.get("separation"):
        remedy = "firth" if model["method"] == "firth" else "prior" if run["solver"] == "auto" else "none"
        findings["separation"] = {"remedy": remedy, "complete": text.startswith("Complete"), "text": text}
    if rate := re.search(r"learning_rate=(\S+) it falls", run.pop("verdict", None) or ""):
        run["safe_rate"] = float(rate[1])


_STEPS: list[Callable[[Content], None]] = [_from_1, _from_2]
