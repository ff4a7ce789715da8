"""Where plots are drawn and saved, and how they look."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from logitkit.data.files.atomic import replacing
from logitkit.errors import OptionError
from logitkit.text import printable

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
    "Hiragino Sans GB",
    "WenQuanYi Zen Hei",
    "WenQuanYi Micro Hei",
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
def canvas(path: FilePath | None, ax: Axes | None, n_lines: int = 0) -> Iterator[Axes]:
    """Axes with room for `n_lines` of text, saved to `path` afterwards. Saving alone opens no window."""
    ending, size = picture_format(path) if path else None, (7, min(max(4.3, 1.2 + 0.22 * n_lines), 20))
    if ax is None:
        from matplotlib import pyplot
        from matplotlib.figure import Figure

        figure = Figure(size, layout="constrained") if path else pyplot.figure(figsize=size, layout="constrained")
        ax = figure.add_subplot()
        ax.spines[["top", "right"]].set_visible(False)
    yield ax
    _add_chinese_fonts(ax)
    if path and (whole := ax.get_figure(root=True)):
        with replacing(path) as file:
            whole.savefig(file, format=ending, dpi=130)


def _add_chinese_fonts(ax: Axes) -> None:
    """On each text, since the user may have made the axes, and may draw them later."""
    from matplotlib.font_manager import get_font_names
    from matplotlib.text import Text

    installed = set(get_font_names())
    fallbacks = [name for name in _CHINESE_FONTS if name in installed]
    for text in ax.figure.findobj(Text):
        text.set_fontfamily(list(dict.fromkeys([*text.get_fontfamily(), *fallbacks])))
