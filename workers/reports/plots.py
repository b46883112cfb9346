"""Plots for reports, in one style."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from threading import Lock
from typing import TYPE_CHECKING, Any, BinaryIO

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's colours that show on white.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00")
GREY = "#8a93a5"
_STYLING = Lock()  # matplotlib has one style for all threads


@contextmanager
def plot(
    path: Path | BinaryIO, panels: int = 1, width: float = 5.5, height: float = 4, dpi: int = 100
) -> "Iterator[list[Axes]]":
    """Yield axes side by side, then save them as PNG. Text is never parsed as mathematics."""
    from cycler import cycler
    from matplotlib import rc_context
    from matplotlib.figure import Figure

    style: dict[Any, Any] = {
        "axes.spines.top": False,
        "axes.spines.right": False,
        "axes.prop_cycle": cycler(color=COLOURS),
        "legend.frameon": False,
        "text.parse_math": False,
    }
    with _STYLING, rc_context(style):
        figure = Figure((width, height), dpi=dpi, layout="constrained")
        yield list(figure.subplots(1, panels, squeeze=False)[0])
        figure.savefig(path, format="png", metadata={"Software": None})
