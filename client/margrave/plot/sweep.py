"""The figure of a whole sweep."""

from os import PathLike

import matplotlib
from matplotlib.figure import Figure

from margrave.plot import curves, style
from margrave.plot.maps import draw_maps
from margrave.results.sweep import Sweep

_WIDTH, _ROW_HEIGHT, _DPI = 11.0, 3.2, 140


def plot_sweep(sweep: Sweep, path: str | PathLike[str] | None) -> Figure:
    steps = sorted(sweep.steps, key=lambda step: -step.sigma)
    picture = sweep.summary.picture
    with matplotlib.rc_context(style.SETTINGS):
        figure = _new_figure(2 if picture else 1, for_screen=path is None)
        parts = figure.subfigures(2 if picture else 1, squeeze=False)[:, 0]
        if picture:
            draw_maps(parts[0], picture, steps, sweep.best_sigma)
        panels = parts[-1].subplots(1, 3 if curves.planes_of(steps[0]) else 2)
        curves.draw_errors(panels[0], steps, sweep.best_sigma)
        if steps[0].best:
            curves.draw_scores(panels[1], steps)
            curves.draw_angles(panels[2], steps)
        else:
            curves.draw_log_loss(panels[1], steps, sweep.best_sigma)
            if steps[0].scores:
                curves.draw_scores(panels[2], steps)
        if path is not None:
            figure.savefig(path, dpi=_DPI)
    return figure


def _new_figure(rows: int, *, for_screen: bool) -> Figure:
    size = _WIDTH, rows * _ROW_HEIGHT
    if not for_screen:
        return Figure(size, layout="constrained")
    # pyplot chooses a window system and keeps every figure alive, so a file is drawn without it.
    from matplotlib import pyplot

    return pyplot.figure(figsize=size, layout="constrained")
