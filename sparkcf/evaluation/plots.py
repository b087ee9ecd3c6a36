"""Figures, drawn without pyplot so that they need no display and share no state."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from sparkcf.errors import SparkcfError

Series = Mapping[str, tuple[Sequence[Any], Sequence[float]]]

# Okabe and Ito's palette, which survives the common kinds of colour blindness.
PALETTE = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#999999", "#000000", "#f0e442")


def figure(panels: int = 1, height: float = 3.2) -> tuple[Figure, list[Axes]]:
    drawing = Figure(figsize=(5.0 * panels, height), layout="constrained")
    axes = list(drawing.subplots(1, panels, squeeze=False)[0])
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.set_prop_cycle(color=PALETTE)
        panel.set_axisbelow(True)
    return drawing, axes


def lines(axes: Axes, series: Series, x_label: str, y_label: str, colours: Mapping[str, str] | None = None) -> None:
    for name, (x, y) in series.items():
        axes.plot(x, y, label=name, marker="o" if len(x) < 25 else None, markersize=4, color=(colours or {}).get(name))
    axes.set(xlabel=x_label, ylabel=y_label)
    axes.grid(alpha=0.25)
    axes.legend(frameon=False)


def bars(axes: Axes, values: Mapping[str, float], label: str, colours: Mapping[str, str] | None = None) -> None:
    drawn = axes.barh(
        list(values), list(values.values()), color=[(colours or {}).get(name, PALETTE[0]) for name in values]
    )
    axes.bar_label(drawn, fmt="%.3f", padding=3)
    axes.invert_yaxis()
    axes.set_xlabel(label)
    axes.margins(x=0.14)


@contextmanager
def saved(path: Path, title: str, panels: int = 1) -> Iterator[list[Axes]]:
    drawing, axes = figure(panels)
    drawing.suptitle(title)
    yield axes
    drawing.savefig(path, dpi=130)


def make_folder(folder: Path) -> None:
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise SparkcfError(f"Cannot make the folder {folder} for the plots: {error.strerror}.") from None
