"""Newton steps without a proof, for when only the loss matters, and there may be no minimum."""

from ..arrays import Array
from ..objective.objective import Objective, Point
from .line_search import first_length, line_search
from .quadratic import Quadratic


def settle(
    objective: Objective, quadratic: Quadratic, point: Point, enough: float, max_iter: int
) -> tuple[Point, Array | None]:
    """Go on until a step promises less than `enough`. Returns the point and that step, or `None` if it never did."""
    refresh = False
    for _ in range(max_iter):
        step = quadratic.step(point, enough, refresh)
        if step.decrease < enough:
            return point, step.direction
        length = first_length(objective, point, step.decrease)
        following = line_search(objective, point, step.direction, length)
        if following is None and quadratic.exact:  # Only rounding errors are left.
            return point, 0 * step.direction
        # On the way to infinity each step gains the same share, so longer ones save many Hessians.
        while following and length < 64 and following.gradient @ step.direction < -0.6 * step.decrease / length**2:
            length *= 4
            further = objective.evaluate(point.theta + length * step.direction)
            if not further.loss < following.loss:
                break
            following = further
        point, refresh = following or point, following is None
    return point, None
