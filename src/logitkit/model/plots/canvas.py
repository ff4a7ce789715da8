"""Where plots are drawn and saved, and how they look."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ...errors import OptionError
from ...files.atomic import replacing
from ...text import printable

if TYPE_CHECKING:
    from matplotlib.axes import Axes

FilePath = str | os.PathLike[str]
#: Okabe and Ito's colours, which stay apart for colour-blind readers.
COLORS = ["#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000"]
_CHINESE_FONTS = (
    "Noto Sans CJK SC",
    "Noto Sans CJK JP",
    "Source Han Sans SC",
    "Microsoft YaHei",
    "PingFang SC",
    "SimHei",
)


def picture_format(path: FilePath) -> str:
    ending = Path(path).suffix.lower()[1:]
    if ending not in ("png", "svg", "pdf", "jpg", "jpeg"):
        raise OptionError(f"{os.fspath(path)!r} must end with .png, .svg, .pdf or .jpg.")
    return ending


def label(text: object) -> str:
    """A user's text, which Matplotlib must not read as a formula."""
    return printable(text).replace("$", r"\$")


@contextmanager
def canvas(path: FilePath | None, ax: "Axes | None") -> Iterator["Axes"]:
    """Axes to draw on, saved to `path` afterwards. A picture that only goes to a file opens no window."""
    import matplotlib as mpl
    from matplotlib.figure import Figure
    from matplotlib.font_manager import get_font_names

    ending = picture_format(path) if path else None
    installed = get_font_names()
    with mpl.rc_context(
        {"font.family": [*mpl.rcParams["font.family"], *(f for f in _CHINESE_FONTS if f in installed)]}
    ):
        if ax is None:
            if path:
                figure = Figure((7, 4.3), layout="constrained")
            else:
                from matplotlib import pyplot

                figure = pyplot.figure(figsize=(7, 4.3), layout="constrained")
            ax = figure.add_subplot()
            ax.spines[["top", "right"]].set_visible(False)
        yield ax
        if path and (whole := ax.get_figure(root=True)):
            with replacing(path) as file:
                whole.savefig(file, format=ending, dpi=130)
