"""Models whose terms the target chose: `select`, and the refit of a lasso."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any, Literal

from msgspec import structs

from logitkit import progress
from logitkit.data.dataset import Roles
from logitkit.design.subsets import with_terms
from logitkit.design.training import Training
from logitkit.errors import DataError, OptionError, suggestion, warn
from logitkit.model.fitted import Fitted
from logitkit.model.model import Model
from logitkit.model.records import UNSTATED_WEIGHTS, Search, Selection
from logitkit.postestimation.training_rows import require_clusters, training_of, training_rows

from .fit import call_of
from .job import TableJob, require_plain_fit
from .options import Options, choose, require_number
from .routes import fit_training
from .stepwise import Stepwise


def select(
    data: Any,
    formula: Any,
    criterion: Literal["aic", "bic", "p"] = "aic",
    direction: Literal["both", "backward", "forward"] = "both",
    keep: str | Sequence[str] = (),
    *,
    p_value: float | None = None,
    **options: Any,
) -> Model:
    """Choose among a formula's terms by stepwise search. The model's `steps` list the moves.

    Terms move whole, and an interaction is in only with its margins. Every model has the rows that are complete for the
    whole formula. The p-values of the result are optimistic; `validate` repeats the search in each resample.

    Args:
        data: A table or a file, as in `fit`. It must fit in memory.
        formula: The largest model.
        criterion: What each move improves: "aic", "bic", or "p" for likelihood-ratio tests.
        direction: "both" and "backward" start from the largest model, and "forward" from the smallest.
        keep: Terms that stay in.
        p_value: For "p", the level at which terms leave and enter; by default 0.05.
        **options: Those of `fit`, apart from penalties, bounds and solvers. `firth` and `cov` apply to the last fit.
    """
    choose("criterion", criterion, "aic", "bic", "p")
    choose("direction", direction, "both", "backward", "forward")
    require_plain_fit("select", formula, options)
    if p_value is not None:
        require_number("p_value", p_value, positive=True, most=1)
        if criterion != "p":
            raise OptionError("p_value is the level for criterion='p'. Choose that, or leave it out.")
    if options.get("weights") is not None and not options.get("weight_type"):
        raise OptionError(UNSTATED_WEIGHTS.replace("This", "Selection"))
    if options.get("weight_type") == "sampling" and criterion == "p":
        raise OptionError("Sampling weights give no true likelihood-ratio tests. Choose terms with wald_test.")
    with progress.bar():
        job = TableJob.open("select", data, formula, options)
        training = job.training(job.read())
        if training.is_sampled or training.n_clusters or training.survey:
            warn("The search takes the rows as independent and equally sampled, so it may keep too many terms.")
        forced = _forced(training, [keep] if isinstance(keep, str) else keep or ())
        search = Search(criterion, direction, forced, float(p_value or 0.05))
        model = fit_by_search(training, search, job.options, training.n_observations)
    asked = {"criterion": criterion, "direction": direction, "keep": keep, "p_value": p_value}
    return structs.replace(model, call=call_of(formula, asked | options))


def _forced(training: Training, keep: Iterable[str]) -> list[int]:
    encoder = training.table_encoder

    def key(text: str) -> frozenset[str]:
        return frozenset(re.sub(r"[\s`]", "", text).split(":"))

    names, found = [term.name for term in encoder.terms if not encoder.is_flag(term)], set()
    for text in map(str, keep):
        if not (places := [at for at, name in enumerate(names) if key(name) == key(text)]):
            raise DataError(f"keep names {text!r}, which is not a term of the formula. {suggestion(text, names)}")
        found.add(names.index(text) if text in names else places[0])
    return sorted(found)


def fit_by_search(training: Training, search: Search, options: Options, n_observations: float) -> Model:
    terms, steps = Stepwise(training, search, replace(options, firth=False), n_observations).run()
    model = fit_training(with_terms(training, terms), options)
    return structs.replace(model, selection=Selection(training.encoder, search, steps))


def refit(model: Fitted, data: Any, y: Any, given: dict[str, Any]) -> Model:
    model.require_unabsorbed("refit")
    if model.penalty is None:
        raise DataError("This model has no penalty to leave out. To fit other rows or terms, use lk.fit.")
    options = Options(weight_type=model.weight_type, cov=given.pop("cov", "model"), threads=given.pop("threads", None))
    model.family.require(*options.features())
    if (cluster := given.get("cluster")) is not None:
        roles = {role: name for role, name in model.roles.items() if role not in ("groups", "second_cluster")}
        model = structs.replace(model, roles=roles | Roles(cluster=cluster).in_two_ways().names())
    rows = training_rows(model, data, y, given)
    require_clusters(model, rows)
    # Rows that stayed together in the folds are no more independent in the errors.
    roles = {"cluster" if role == "groups" else role: name for role, name in model.roles.items()}
    return without_penalty(model, training_of(model, rows)._replace(roles=roles), options)


def without_penalty(model: Fitted, training: Training, options: Options) -> Model:
    """The terms with any coefficient that is not zero, within any bounds that they had."""
    training = with_terms(training, {at for at, (_, places) in enumerate(model.terms) if model.estimates[places].any()})
    bounds = {name: model.bounds[name] for name in training.encoder.column_names() if name in model.bounds}
    result = fit_training(training, replace(options, bounds=bounds or None))
    selection = Selection(model.encoder, penalty=model.penalty, validation=model.validation, bounds=model.bounds)
    return structs.replace(result, selection=selection)
