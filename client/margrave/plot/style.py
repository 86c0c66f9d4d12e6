"""The look that the panels share."""

import unicodedata
from typing import Any

INK, MUTED, RULE = "#1b1f24", "#69727d", "#e3e6ea"
# Okabe and Ito's colours, which stay distinct with colour blindness.
BLUE, ORANGE, GREEN, RED, PINK, SKY = (
    "#0072b2",
    "#e69f00",
    "#009e73",
    "#d55e00",
    "#cc79a7",
    "#56b4e9",
)
CLASS_COLOURS = (BLUE, ORANGE, GREEN, PINK, SKY, "#8c564b", "#7f7f7f", "#bcbd22")
CLASS_MARKERS = "os^Dv"

MAX_MARGIN: dict[str, Any] = {"label": "max-margin plane", "color": INK, "linestyle": (0, (4, 2))}
BEST: dict[str, Any] = {"label": "best plane", "color": RED}

SETTINGS: dict[Any, Any] = {
    "font.size": 9,
    "text.color": INK,
    "text.usetex": False,
    "text.parse_math": True,
    "axes.edgecolor": MUTED,
    "axes.labelcolor": INK,
    "axes.linewidth": 0.7,
    "axes.axisbelow": True,
    "axes.titlelocation": "left",
    "axes.titlesize": 10,
    "grid.color": RULE,
    "grid.linewidth": 0.6,
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "lines.linewidth": 1.6,
    "xtick.color": MUTED,
    "ytick.color": MUTED,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}

_LONGEST_TEXT = 32


def given_plane(position: int) -> dict[str, Any]:
    """How the caller's hyperplane at this position is drawn."""
    colour = (GREEN, PINK, SKY, MUTED)[position % 4]
    dashes = ("-", "-.", ":")[position // 4 % 3]
    return {"label": f"hyperplane {position + 1}", "color": colour, "linestyle": dashes}


def literal(value: object) -> str:
    """A user's name or label: on one line, shortened, and never read as mathtext."""
    text = "".join(" " if unicodedata.category(c) == "Cc" else c for c in str(value))
    if len(text) > _LONGEST_TEXT:
        text = text[: _LONGEST_TEXT - 1] + "…"
    return text.replace("$", r"\$")
