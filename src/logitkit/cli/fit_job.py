"""What `logitkit fit` does around the fit: check its outputs, hold rows out, draw, save and report."""

from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from logitkit.data.dataset import Roles
from logitkit.data.files.options import FileOptions
from logitkit.data.holdout import Holdout
from logitkit.errors import OptionError
from logitkit.fitting.fit import fit
from logitkit.fitting.request import requested_family, sort_keywords
from logitkit.model.model import Model
from logitkit.model.reading import request_for
from logitkit.postestimation.evaluation_data import MEASURED
from logitkit.report.charts.canvas import picture_format

from .console import check_outputs
from .sources import local_files, read_once


class FitJob(NamedTuple):
    path: str
    target: str | None
    keywords: dict[str, Any]
    reading: dict[str, Any]
    #: The files to draw to, by the kind of plot.
    pictures: dict[str, Path]
    #: The options of `select`, if it is wanted.
    search: dict[str, Any]
    refit: bool
    resamples: int | None

    def run(
        self, save: Path | None, report: Path | None, test: str | None, holdout: float | None
    ) -> tuple[Model, dict[str, Any] | None, Any]:
        """The model, its evaluation on any held-out rows, and its validation."""
        self._check(save, report, test, holdout)
        is_used_again, reading = (
            report or holdout or self.refit or self.resamples or self.pictures.keys() & {"fit", "descent"},
            self.reading,
        )
        draws = self.keywords["alpha"] == "cv" or self.keywords["solver"] == "sgd"
        keywords = self.keywords | {"seed": 0} if (holdout or self.resamples) and not draws else self.keywords
        errors = {name: keywords[name] for name in ("cov", "cluster")}
        if self.refit:  # The errors are the refit's, but clusters also make the lasso's folds.
            keywords = keywords | {"cov": "model"} | ({} if keywords["alpha"] == "cv" else {"cluster": None})
        request = sort_keywords(self.target, keywords | reading)[0]
        rows = (
            read_once(self.path, request._replace(select=None) if self.refit else request)
            if is_used_again
            else self.path
        )
        held_out, test_reading = None, reading
        if holdout:
            from logitkit.design.formula import target_of

            rows, held_out = (
                Holdout(rows, holdout, self.keywords["seed"], side, partial(target_of, self.target or ""))
                for side in (False, True)
            )
        if self.search:
            from logitkit.fitting.selection import select

            model = select(rows, self.target, **self.search, **keywords, **reading)
        else:
            model = fit(rows, self.target, **keywords, **reading)
        again = reading | {"threads": keywords["threads"]}
        penalized, model = model, model.refit(rows, **again, **errors) if self.refit else model
        for name, file in self.pictures.items():  # The fit is first, since it refuses most models.
            if name == "descent":
                from logitkit.report.charts.descent import plot_descent

                plain: dict[str, Any] = keywords | {"solver": "auto", "shuffle": True, "seed": 0, "decay": 0.0}
                plain |= dict.fromkeys(["learning_rate", "start", "batch_size", "max_iter"])
                others = [fit(rows, self.target, **plain, **reading)] if keywords["solver"] != "auto" else []
                plot_descent([model, *others], rows, path=file, **reading)
            elif name != "fit":
                getattr(model if name == "loss" else penalized, f"plot_{name}")(file)
            else:
                has_one = len(model.encoder.variable_names()) == 1
                (model.plot_sigmoid if has_one else model.plot_boundary)(rows, path=file, **reading)
        if save:  # Before the held-out rows are looked at, so that a fault in them does not cost the fit.
            model.save(save)
        optimism = (
            model.validate(rows, resamples=self.resamples, seed=self.keywords["seed"], **again)
            if self.resamples
            else None
        )
        if test:
            is_alike = Path(test).suffix.lower() == Path(self.path).suffix.lower()
            test_reading = reading if is_alike else reading | {"sheet": None}
            held_out = read_once(test, request_for(model, FileOptions(**test_reading), Roles(), MEASURED))
        results = None if held_out is None else model.evaluate(held_out, **test_reading)
        if report:
            shown = rows if held_out is None else held_out
            model.report(report, shown, held_out=held_out is not None, validation=optimism, **test_reading)
        return model, results, optimism

    def _check(self, save: Path | None, report: Path | None, test: str | None, holdout: float | None) -> None:
        if holdout is not None and (test or not 0 < holdout < 1):
            raise OptionError("--holdout takes a share between 0 and 1, such as 0.25, and replaces --test.")
        if self.refit and not self.keywords["alpha"]:
            raise OptionError("--refit leaves out a penalty, and there is none. Give --alpha and --l1-ratio too.")
        requested_family(self.target, False).require(*["--holdout"] * bool(holdout))
        if self.pictures.keys() & {"path", "validation"} and self.keywords["alpha"] != "cv":
            raise OptionError("--plot-path and --plot-validation need --alpha cv.")
        inputs = local_files(self.path, self.reading) + local_files(test, self.reading)
        check_outputs([save, report, *self.pictures.values()], inputs)
        for picture in self.pictures.values():
            picture_format(picture)
        if report:
            from logitkit.report.page import require_page_name

            require_page_name(report)
