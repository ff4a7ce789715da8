"""What the rest of logitkit may ask of a likelihood.

A family must give `title`, `derivatives`, `probabilities`, `row_losses` and `limits`. All else has a default that
builds on those, and that a family replaces where it can be quicker, or where its rows are not of the plainest kind.
The defaults are for logit models: the loss is convex, and `eta` is a log odds.

`theta` holds the intercept, any auxiliary parameters, and then the columns' coefficients. `eta` is the linear
predictor.
"""

import os
from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import count
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np

from logitkit.arrays import Array
from logitkit.engine.matrix.base import Gram
from logitkit.engine.source.base import Source
from logitkit.engine.source.block import Block
from logitkit.errors import OptionError

#: Added to a linear predictor, it makes a probability exactly 0 or 1.
FAR = 1e100
_SERIAL_NUMBERS = count()

#: What a family may refuse, in the words of the message.
Feature = Literal[
    "multinomial", "ordinal", "an event", "trials", "weights", "an offset", "intercept=False", "data in parts",
    "firth", "a descent method", "solver='coordinate'", "alpha='cv'", "cov='HC3'", "--holdout",
    "margins", "risks", "predict_interval", "vif", "influence", "this plot", "plots of probabilities",
]  # fmt: skip


def refusing(advice: str, *features: Feature) -> dict[str, str]:
    return dict.fromkeys(features, advice)


def new_key() -> Hashable:
    """Unlike an object's identity, it survives the journey to another process."""
    return os.getpid(), next(_SERIAL_NUMBERS)


class Position(NamedTuple):
    """Coefficients, and a key under which blocks may keep what they computed from them."""

    theta: Array
    key: Hashable


def position(theta: Array) -> Position:
    return Position(theta, new_key())


@dataclass(frozen=True, eq=False)
class Sampling:
    """A sample for the Hessian. A row's chance follows its leverage, so rare events and rare columns get in.

    Leverage is taken as curvature times the row's squared length under `norm_scale`, the reciprocal of an estimate
    of the Hessian's diagonal.
    """

    norm_scale: Array
    rows_per_leverage: float
    least_chance: float
    key: Hashable = field(default_factory=new_key)


class Derivatives(NamedTuple):
    """A block's negative log-likelihood, and its derivatives by the rows' linear predictors."""

    #: Each of the three includes the rows' weights.
    loss: float
    #: The first derivatives: p - y for the binomial.
    residuals: Array
    #: The second derivatives, in whatever form the family's `curvature_times` takes.
    curvature: Any


@dataclass(frozen=True)
class Family(ABC):
    n_classes: int = 2

    title: ClassVar[str]
    #: Whether the labels number the classes, and are not shares of events.
    has_classes: ClassVar[bool] = False
    #: Whether it must have an intercept, or cannot have one. Either way none is shown. `None` leaves it to the user.
    needs_intercept: ClassVar[bool | None] = None
    #: Whether the Hessian is X'WX for a diagonal W, as in IRLS, and whether a sample of the rows can estimate it.
    has_row_weights: ClassVar[bool] = False
    can_sample: ClassVar[bool] = False
    #: The features that it refuses, each with what to do instead. The code of these holds the binomial formulas.
    refuses: ClassVar[Mapping[str, str]] = refusing(
        "Leave that out", "trials", "firth", "a descent method", "predict_interval", "influence", "this plot"
    )

    @property
    def n_outputs(self) -> int:
        """The coefficients of each column."""
        return 1

    @property
    def n_auxiliary(self) -> int:
        """The parameters that belong to no column."""
        return 0

    def require(self, *features: str) -> None:
        for feature in filter(self.refuses.get, features):
            raise OptionError(f"{self.title} does not offer {feature}. {self.refuses[feature]}.")

    # The likelihood of a block.

    def prepared(self, block: Block) -> Block:
        """The rows as the other methods need them."""
        return block

    @abstractmethod
    def derivatives(self, block: Block, eta: Array) -> Derivatives:
        """The loss at these linear predictors, with its first and second derivatives. It may overwrite `eta`."""

    def curvature_times(self, block: Block, curvature: Any, moves: Array) -> Array:
        """The second derivatives times changes in the linear predictors, of shape (rows, changes).

        It may take out of `moves`, in place, whatever part the likelihood does not see.
        """
        return curvature[:, None] * moves

    def largest_log_odds(self, block: Block, moves: Array) -> float:
        """A bound on how far these changes of `eta` move the log odds between any two possible outcomes."""
        return float(np.abs(moves[block.row_weights > 0]).max(initial=0))

    def loss_and_gradient(self, block: Block, at: Position, norm_scale: Array | None = None) -> Array:
        """The loss followed by the gradient. It leaves the curvature in the block's cache."""
        loss, residuals, curvature = self.derivatives(block, block.local_linear_predictor(at.theta))
        block.cache["curvature"] = at.key, curvature
        return np.concatenate([[loss], block.transposed_times(residuals)])

    def evaluate_several(self, block: Block, thetas: Array) -> Array:
        """A line for each line of `thetas`: the loss, the gradient, and `largest_log_odds` away from the last line."""
        lines = [self.loss_and_gradient(block, position(theta)) for theta in thetas]
        return np.column_stack([lines, [self.largest_log_odds(block, block.times(own - thetas[-1])) for own in thetas]])

    def curvature(self, block: Block, at: Position) -> Any:
        """Valid until the block is evaluated at another position."""
        if not block.holds("curvature", at.key):
            self.loss_and_gradient(block, at)
        return block.cache["curvature"][1]

    def losses(self, block: Block, coefficients: Array) -> Array:
        """The loss under each of several sets of coefficients, which lie side by side with all their outputs."""
        return np.array([own.loss for own in self._derivatives_by_set(block, coefficients)])

    def residuals(self, block: Block, coefficients: Array) -> Array:
        """The derivatives by each row's `eta`, for several sets of coefficients side by side."""
        return np.column_stack([own.residuals for own in self._derivatives_by_set(block, coefficients)])

    def auxiliary_gradients(self, block: Block, theta: Array) -> Array:
        """Each row's derivatives by the auxiliary parameters."""
        return np.empty((block.labels.size, 0))

    def row_hessians(self, block: Block, theta: Array) -> Array:
        """Shape (rows, outputs, outputs), for HC3 errors."""
        return self.derivatives(block, block.linear_predictor(theta)).curvature[:, None, None]

    def _derivatives_by_set(self, block: Block, coefficients: Array) -> Iterator[Derivatives]:
        eta = (
            block.linear_predictor(coefficients[:, 0])[:, None]
            if coefficients.shape[1] == 1
            else block.linear_predictor(coefficients)
        )
        for start in range(0, eta.shape[1], step := self.n_outputs):
            own = eta[:, start] if step == 1 else eta[:, start : start + step]
            yield self.derivatives(block, np.ascontiguousarray(own) if step == 1 else own.copy("K"))

    # The Hessian.

    def hessian(self, source: Source, at: Position, sampling: Sampling | None, float32: bool) -> Gram:
        shape = at.theta.size, at.theta.size - self.n_exclusive(source) + 1
        add = partial(self.add_hessian, at=at, sampling=sampling, float32=float32)
        total = source.accumulate(add, partial(np.zeros, shape))
        return Gram(total[:, :-1], total[:, -1])

    def add_hessian(self, block: Block, total: Array, at: Position, sampling: Sampling | None, float32: bool) -> None:
        """Add to `total`, whose last column is the diagonal and whose others hold what lies under the diagonal."""
        moves = block.times(np.eye(at.theta.size))
        weighted = self.curvature_times(block, self._hessian_curvature(block, at), moves)
        total[:, :-1] += (hessian := moves.T @ weighted)
        total[:, -1] += hessian.diagonal()

    def _hessian_curvature(self, block: Block, at: Position) -> Any:
        """It outlasts later evaluations, since a Hessian serves for several steps."""
        return block.cached("hessian rows", at.key, partial(self.curvature, block, at))

    def hessian_times(self, block: Block, at: Position, vector: Array) -> Array:
        """In single precision if the vector is."""
        return self.hessian_in_basis(block, at, vector[:, None].astype(float))[:-1, 0].astype(vector.dtype)

    def hessian_in_basis(self, block: Block, at: Position, vectors: Array) -> Array:
        """H V above V'H V. The latter comes from the rows, so it stays accurate where V nearly cancels."""
        moves = block.times(vectors)
        weighted = self.curvature_times(block, self.curvature(block, at), moves)
        return np.vstack([block.transposed_times(weighted), moves.T @ weighted])

    def hessian_edges(self, source: Source, at: Position) -> Array:
        """Its first row, and its diagonal."""
        hessian = self.hessian(source, at, None, False)
        return np.stack([np.append(hessian.diagonal[0], hessian.lower[1:, 0]), hessian.diagonal])

    def own_curvature(self, block: Block, at: Position) -> Array:
        """With several outputs, each row's second derivative by each."""
        raise TypeError("This family has one output.")

    def beyond_tangent(self, block: Block, at: Position, vector: Array) -> Array:
        """With several outputs, after a move: the loss and the gradient beyond their tangent's, and the curvatures."""
        raise TypeError("This family has one output.")

    def n_exclusive(self, source: Source) -> int:
        """So many last coefficients have a diagonal block of the Hessian."""
        return 0

    def pass_cost(self, source: Source) -> float:
        """The work of a gradient, in entries read."""
        return source.n_entries + 20 * source.n_rows

    def gram_cost(self, source: Source) -> float:
        return 2 * source.gram_cost + 4 * source.n_rows * source.n_columns

    # The proof of a maximum.

    def dual_terms(
        self, block: Block, at: Position, hessian_at: Position, sampling: Sampling | None, step: Array
    ) -> tuple[float, float]:
        """Sum of change^2 / probability, and the largest change / probability, over all possible outcomes.

        The change is what a Newton step under the Hessian at `hessian_at` does to an outcome's linearised probability.
        """
        moves, fall = block.times(step), self.curvature_fall(block, hessian_at, at)
        largest = self.largest_log_odds(block, moves)
        weighted = self.curvature_times(block, self._hessian_curvature(block, hessian_at), moves[:, None])
        return float(fall * (moves @ weighted[:, 0])), fall * largest

    def curvature_fall(self, block: Block, earlier: Position, at: Position) -> float:
        """A bound on the factor by which any outcome's probability has fallen, and so on that of the Hessian."""
        if earlier.key == at.key:
            return 1.0
        return float(np.exp(min(self.largest_log_odds(block, block.times(at.theta - earlier.theta)), 100)))

    # The classes.

    def class_shares(self, block: Block) -> Array:
        """Shape (rows, classes): each row's weight in each class."""
        if self.has_classes:
            return block.row_weights[:, None] * (block.labels[:, None] == np.arange(self.n_classes))
        return block.row_weights[:, None] * np.column_stack([1 - block.labels, block.labels])

    def class_totals(self, block: Block) -> Array:
        if self.has_classes:
            return np.bincount(block.labels, block.row_weights, self.n_classes)
        events = block.row_weights @ block.labels
        return np.array([block.row_weights.sum() - events, events])

    def class_values(self, block: Block, by_class: Array) -> tuple[Array, float, float]:
        """Each row's value as `base + slope * array`, given one for each class: the array, the base and the slope."""
        if self.has_classes:
            return by_class[block.labels], 0.0, 1.0
        return block.labels, by_class[0], by_class[1] - by_class[0]

    def null_parameters(self, totals: Array) -> Array:
        """The best intercepts and auxiliary parameters on their own, given each class's summed weight."""
        return np.zeros(self.n_outputs)

    # Separation.

    def contests(self, source: Source) -> Source:
        """Binomial rows, with the same coefficients, that just the same directions separate."""
        return source

    def moved(self, block: Block, direction: Array) -> Array:
        """Shape (rows, ways): how far a direction moves each row, in each way that it can be set aside."""
        return np.abs(block.times(direction))[:, None]

    def setting_aside(self, block: Block, aside: Array) -> Block:
        """Without what `aside` marks, in the shape that `moved` gives."""
        return replace(block, weights=block.row_weights * ~aside[:, 0])

    def separates(self, is_present: Array) -> bool:
        """Whether a level whose rows have just these classes is a cause of separation."""
        return bool(is_present.any() and not is_present.all())

    # A fitted model, whose parameters are in the user's order, with the auxiliary ones last.

    def predictor_coefficients(self, parameters: Array) -> Array:
        """The coefficients that give a row's `eta`, the intercept first, with a column for each if it has several."""
        return parameters

    def parameter_gradient(self, gradient: Array) -> Array:
        """Turn a gradient by the `predictor_coefficients` into one by the parameters."""
        return gradient.ravel()

    @abstractmethod
    def probabilities(self, eta: Array, strata: Array | None = None) -> Array:
        """Each row's probability of the event, or a row of the probabilities of the classes."""

    def log_likelihood(self, eta: Array, labels: Array, weights: Array, strata: Array | None = None) -> float:
        return -float(weights @ self.row_losses(eta, labels))

    def row_losses(self, eta: Array, labels: Array) -> Array:
        raise TypeError("This family's likelihood is no sum over rows.")

    @abstractmethod
    def limits(self, moves: Array, labels: Array, strata: Array | None = None) -> Array:
        """The offsets that take the training rows to their limit, given their moves along separating directions."""

    def probability_of(self, eta: Array, index: int) -> tuple[Array, Array]:
        """For margins: each row's probability of one class, and its gradient by the linear predictors."""
        raise TypeError("This family has no probability for a row by itself.")

    def probability_bend(self, eta: Array, index: int, moves: Array) -> Array:
        """Its second derivatives times changes in the linear predictors."""
        raise TypeError("This family has no probability for a row by itself.")
