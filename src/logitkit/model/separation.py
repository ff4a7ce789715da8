"""What separates the classes, as data and in words."""

from typing import Literal

from msgspec import Struct

from logitkit.data.tables.categories import Level
from logitkit.design.target import Outcome
from logitkit.errors import counted, listing

#: So many causes are kept.
LISTED = 8
Remedy = Literal["prior", "firth", "none"]
_REMEDIES = {
    "prior": (
        "Their values come from a weak prior, so that every row can be scored, and are no estimates. The other "
        "coefficients come from the rows that are not predicted perfectly."
    ),
    "firth": "Firth's estimate is finite, and their intervals and tests come from its penalised likelihood.",
    "none": "The descent is not shrunk, so their weights will grow for ever.",
}


class Cause(Struct, frozen=True, omit_defaults=True):
    """Rows that lack a class: those where a column is 1 or 0, or where a category has its reference level."""

    name: str
    #: Their summed weight in each class.
    counts: list[float]
    is_zero: bool = False
    reference: Level | None = None

    def describe(self, outcome: Outcome) -> str:
        rows = repr(self.name) + " = 0" * self.is_zero
        rows = rows if self.reference is None else f"the reference level {self.reference!r} of {rows}"
        if not outcome.has_classes:
            return f"{rows} has {_events_in_rows(self.counts)}"
        absent = [value for value, count in zip(outcome.values, self.counts) if not count]
        return f"{rows} has none of {listing(absent, 4)} in {counted(sum(self.counts), 'row')}"


class Separation(Struct, frozen=True, omit_defaults=True):
    remedy: Remedy
    complete: bool = False
    #: The columns and categories that predict every row by themselves.
    leaks: list[str] = []
    causes: list[Cause] = []
    n_causes: int = 0
    #: For the binomial family, the weight of the perfectly predicted rows in each class.
    counts: list[float] = []
    #: Model files before version 3 hold the finding only in words.
    text: str | None = None

    def finding(self, outcome: Outcome, separated: list[str]) -> str:
        verdict = f"No maximum-likelihood estimate exists: {listing(separated)} can run to infinity."
        if self.leaks:
            return (
                f"Complete separation: {listing(self.leaks)} alone predict{'s' * (len(self.leaks) == 1)} every row, so "
                "the target may have leaked into the data. Remove any column that is a copy of the target, or is "
                f"known only after it. {verdict}"
            )
        causes = [cause.describe(outcome) for cause in self.causes]
        causes += [f"and {self.n_causes - LISTED:,} more"] * (self.n_causes > LISTED)
        otherwise = "every row is predicted perfectly" if self.complete else "some rows can be told from a class"
        if self.counts:
            otherwise = f"a part of the data, {_events_in_rows(self.counts)}, is predicted perfectly"
        kind = "Complete" if self.complete else "Quasi-complete"
        return f"{kind} separation: {'; '.join(causes) or otherwise}. {verdict}"

    def describe(self, outcome: Outcome, separated: list[str], opposed: list[str]) -> str:
        caution = f" Its sign for {listing(opposed)} opposes the data: that comes from the penalty, and is no evidence."
        return self.text or f"{self.finding(outcome, separated)} {_REMEDIES[self.remedy]}{caution * bool(opposed)}"


def _events_in_rows(counts: list[float]) -> str:
    return f"{counted(counts[1], 'event')} in {counted(sum(counts), 'row')}"
