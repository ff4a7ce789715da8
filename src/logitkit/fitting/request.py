"""Sort the keywords of `fit` and `path`, and turn any kind of data into training rows."""

import re
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import fields
from functools import partial
from numbers import Integral
from typing import Any

from logitkit.data.dataset import SURVEY_ROLES, Dataset, Roles
from logitkit.data.files.options import FileOptions
from logitkit.data.opening import Request, is_on_dask, open_parts
from logitkit.design.matrix_training import matrix_training
from logitkit.design.target import TargetOptions
from logitkit.design.training import TableOptions, Training
from logitkit.engine.families import family_of
from logitkit.engine.families.base import Family
from logitkit.engine.source.parts import Parts
from logitkit.errors import DataError, OptionError, suggestion
from logitkit.model.records import UNSTATED_WEIGHTS

from .memory import within_memory
from .options import Options, choose

_GROUPS: list[tuple[Any, list[str]]] = [
    (Options, [part.name for part in fields(Options)]),
    (Roles, [role for role in Roles._fields if role not in ("target", "strata", "second_cluster")]),
    (TargetOptions, ["event", "multinomial", "ordinal", "weight_type"]),
    (TableOptions, list(TableOptions._fields)),
    (FileOptions, [part.name for part in fields(FileOptions)]),
]
_KNOWN = [name for _, names in _GROUPS for name in names]


@contextmanager
def read_request(
    data: Any, target: Any, keywords: dict[str, Any], is_path: bool = False
) -> Iterator[tuple[Training, Options]]:
    """The options are checked before any data is read."""
    request, options, about_target, shaping = sort_keywords(target, keywords, is_path)
    with ExitStack() as held:
        datasets, is_table = held.enter_context(open_parts(data, request))
        yield options.settled_for(_training(datasets, is_table, request, about_target, shaping, held))


def sort_keywords(
    target: Any, keywords: dict[str, Any], is_path: bool = False
) -> tuple[Request, Options, TargetOptions, TableOptions]:
    if keywords.get("groups") is not None and (keywords.get("alpha") != "cv" or keywords.get("cluster") is not None):
        raise OptionError("groups keeps rows together in the folds of alpha='cv'. Give it with that, without cluster.")
    for name in keywords.keys() - _KNOWN:
        raise OptionError(f"There is no option {name!r}. {suggestion(name, _KNOWN)}")
    has_alpha = keywords.get("alpha") is not None
    keywords = keywords if has_alpha else keywords | {"alpha": 0.0}
    options, roles, about_target, shaping, reading = (
        kind(**{name: keywords[name] for name in names if name in keywords}) for kind, names in _GROUPS
    )
    choose("intercept", shaping.intercept, True, False)
    choose("missing", shaping.missing, "drop", "indicator", "raise")
    choose("fold_case", shaping.fold_case, True, False)
    choose("ordinal", about_target.ordinal, True, False)
    choose("multinomial", about_target.multinomial, None, True, False)
    if not isinstance(shaping.reference, Mapping) and shaping.reference not in (None, "most_frequent"):
        raise OptionError(f"reference must be {{column: level}} or 'most_frequent', not {shaping.reference!r}.")
    _refuse_idle(options, roles, has_alpha)
    if (
        roles.weights is not None
        and not options.weight_type
        and (options.firth or (options.alpha == "cv" and not is_path))
    ):
        raise OptionError(UNSTATED_WEIGHTS.replace("This", "Firth's estimate" if options.firth else "Cross-validation"))
    roles = roles._replace(target=target).in_two_ways()
    if roles.given().keys() & SURVEY_ROLES:
        _check_survey(options, roles, target)
    if roles.second_cluster is not None and options.alpha == "cv":
        raise OptionError("Folds keep one kind of cluster together, so with alpha='cv', give cluster one column.")
    if hasattr(getattr(target, "dtype", None), "categories") and not is_on_dask(target):
        from logitkit.data.tables.table import Table

        about_target = about_target._replace(order=Table.of({"y": target}).declared_order("y"))
    select = partial(_columns_to_fit, roles=roles, options=shaping)
    family = requested_family(target, about_target.ordinal)
    asked = {
        "multinomial": about_target.multinomial,
        "ordinal": about_target.ordinal,
        "intercept=False": not shaping.intercept,
        "an event": about_target.event is not None,
        "alpha='cv'": options.alpha == "cv" and not is_path,
    }
    family.require(*options.features(), *roles.given(), *filter(asked.get, asked))
    if _has_absorbed(target):
        options.check_for_absorbed(family == family_of("binomial") and not about_target.multinomial, is_path)
    check = partial(_check_for_parts, options, family)
    return Request(reading, roles, select, threads=options.threads, check=check), options, about_target, shaping


def requested_family(target: Any, ordinal: bool) -> Family:
    """As far as it is known before the target has been read."""
    return family_of("conditional" if _has_strata(target) else "ordinal" if ordinal else "binomial")


def _has_strata(target: Any) -> bool:
    if not (isinstance(target, str) and "strata" in target):  # The parser's imports take longer than a small fit.
        return False
    from logitkit.design.formula import has_strata

    return has_strata(target)


def _has_absorbed(target: Any) -> bool:
    if not (isinstance(target, str) and re.search("[|\N{FULLWIDTH VERTICAL LINE}]", target)):
        return False
    from logitkit.design.formula import has_absorbed

    return has_absorbed(target)


def _check_survey(options: Options, roles: Roles, target: Any) -> None:
    refused = {
        "weights that are not of weight_type='sampling'": roles.weights is not None
        and options.weight_type != "sampling",
        "cov": options.cov != "model",
        "firth": options.firth,
        "a penalty": options.alpha,
        "clusters in two ways": roles.second_cluster is not None,
        "absorbed factors or strata()": _has_absorbed(target) or _has_strata(target),
    }
    for feature in filter(refused.get, refused):
        raise OptionError(f"survey_strata and domain shape a survey's own errors, and do not go with {feature}.")


def _check_for_parts(options: Options, family: Family) -> None:
    family.require("data in parts")
    options.check_for_parts()


def _columns_to_fit(table: Any, roles: Roles, options: TableOptions) -> list[str]:
    from logitkit.design.table_reading import columns_to_fit

    return columns_to_fit(table, roles, options)


def _refuse_idle(options: Options, roles: Roles, has_alpha: bool) -> None:
    """An option that would change nothing is a sign that the user expects another fit. A given alpha may be 0."""
    has_folds, is_exact = options.alpha == "cv", options.solver == "auto"
    has_errors, has_grid = not options.alpha and options.cov is not None, isinstance(options.alphas, Integral | None)
    counts_folds = isinstance(options.cv, Integral)
    idle = {
        "l1_ratio shapes a penalty, and there is none. Give alpha too.": options.l1_ratio and not has_alpha,
        "standardize scales a penalty, and there is none. Give alpha too.": options.standardize == 1 and not has_alpha,
        "cv steers cross-validation. Give alpha='cv' too.": not has_folds and not (counts_folds and options.cv == 10),
        "alpha_min_ratio sets the end of a grid. Leave it out, or give alphas as a number.": options.alpha_min_ratio
        and not has_grid,
        "Only solver 'sgd' shuffles the rows. Choose it, or leave shuffle out.": not options.shuffle and is_exact,
        "seed is for solver 'sgd' and for random folds, and this fit has neither. Leave it out.": (
            options.seed and is_exact and not (has_folds and counts_folds)
        ),
        "weight_type says what weights mean, and there are none. Give weights too.": (
            options.weight_type and roles.weights is None
        ),
        "A penalised fit has no standard errors, so leave cov out, or alpha.": (
            options.alpha and options.cov not in ("model", None)
        ),
        "cluster shapes standard errors and folds, and this fit has neither. Leave it out.": (
            roles.cluster is not None and not (has_errors or has_folds)
        ),
    }
    for message in filter(idle.get, idle):
        raise OptionError(message)


def _training(
    datasets: Parts[Dataset],
    is_table: bool,
    request: Request,
    target: TargetOptions,
    shaping: TableOptions,
    held: ExitStack,
) -> Training:
    if is_table:
        from logitkit.design.table_reading import read_table
        from logitkit.design.table_training import table_training

        read = read_table(datasets, shaping)
        return table_training(read, target, shaping, partial(within_memory, request=request, held=held))
    target, reference = target.with_reference("y", shaping.reference)
    if reference or shaping.dropped or shaping.declared or shaping.fold_case or shaping.missing == "indicator":
        raise DataError(
            "reference, drop, categorical, fold_case and missing='indicator' are for a table's columns, and this is a "
            "matrix. Pass a table."
        )
    return matrix_training(datasets, request.roles.names(), target)._replace(intercept=bool(shaping.intercept))
