"""Where each of the user's coefficients lies in `theta`."""

from typing import NamedTuple

import numpy as np

from logitkit.arrays import Array


class ParameterLayout(NamedTuple):
    """The engine's coefficient j is the user's `order[j]`, and its column was centred at `center[j]`.

    The intercept is column 0 of both. A column's outputs lie side by side. Auxiliary parameters count as columns, which
    follow the intercept in the engine, and come last for the user.
    """

    order: Array
    center: Array
    n_outputs: int = 1
    n_auxiliary: int = 0

    @classmethod
    def of(cls, order: Array, center: Array, n_outputs: int = 1, n_auxiliary: int = 0) -> ParameterLayout:
        """From the order and the centres of the columns, without the intercept."""
        order = np.concatenate([[0], order.size + 1 + np.arange(n_auxiliary), order + 1])
        return cls(order, np.concatenate([np.zeros(1 + n_auxiliary), center]), 1, n_auxiliary).repeated(n_outputs)

    def repeated(self, n_outputs: int) -> ParameterLayout:
        if n_outputs == 1:
            return self
        order = (self.order[:, None] * n_outputs + np.arange(n_outputs)).ravel()
        return ParameterLayout(order, self.center.repeat(n_outputs), n_outputs)

    @property
    def by_column(self) -> ParameterLayout:
        """With one output."""
        step = self.n_outputs
        return self if step == 1 else ParameterLayout(self.order[::step] // step, self.center[::step])

    @property
    def n_leading(self) -> int:
        """The intercepts and the auxiliary parameters."""
        return self.n_outputs + self.n_auxiliary

    def coefficients_of(self, columns: Array) -> Array:
        """The positions of these columns' coefficients."""
        return (columns[:, None] * self.n_outputs + np.arange(self.n_outputs)).ravel()

    def take(self, positions: Array) -> ParameterLayout:
        n_auxiliary = int(np.count_nonzero((positions >= self.n_outputs) & (positions < self.n_leading)))
        order = np.argsort(np.argsort(self.order[positions]))
        return ParameterLayout(order, self.center[positions], self.n_outputs, n_auxiliary)

    def from_user(self, values: Array, leading: float) -> Array:
        """By coefficient, from a value for each of the user's columns and one for all other parameters."""
        return np.concatenate([[leading], values, np.full(self.n_auxiliary, leading)])[self.order // self.n_outputs]

    def in_user_order(self, values: Array) -> Array:
        result = np.empty_like(values)
        result[self.order] = values
        return result

    def uncentered(self, theta: Array) -> Array:
        """Coefficients of the user's own columns, in the user's order. `theta` may hold several as columns."""
        coef = self.in_user_order(theta)
        coef[: self.n_outputs] -= self._at_center(theta)
        return coef

    def centered(self, coef: Array) -> Array:
        """The inverse of `uncentered`."""
        theta = coef[self.order]
        theta[: self.n_outputs] += self._at_center(theta)
        return theta

    def _at_center(self, theta: Array) -> Array:
        if self.n_outputs == 1:
            return self.center @ theta
        by_column = theta.reshape(len(theta) // self.n_outputs, self.n_outputs, *theta.shape[1:])
        return np.tensordot(self.center[:: self.n_outputs], by_column, 1)

    def referenced(self, coefficients: Array) -> Array:
        """The same probabilities, with the first of several outputs at zero."""
        if self.n_outputs == 1:
            return coefficients
        by_column = coefficients.reshape(-1, self.n_outputs)
        return (by_column - by_column[:, :1]).ravel()
