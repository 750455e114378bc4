"""Plotly figures as files: one style, pages that need nothing else, and images."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from plotly.graph_objects import Figure

from trueward.streams.errors import OperatorError

# Okabe and Ito's colours, which stay apart under colour blindness.
BLUE, RED, GREEN, PINK, ORANGE, GREY = COLOURS = (
    "#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#8a8f98",
)  # fmt: skip
_IMAGES = ".png", ".svg", ".pdf", ".jpg", ".jpeg", ".webp"

# The buttons are listed, so that none that uploads a chart can appear.
_CONFIG = {"displaylogo": False, "modeBarButtons": [["toImage", "resetScale2d"]]}
_AXIS = {
    "gridcolor": "#e6e8eb",
    "zerolinecolor": "#999",
    "automargin": True,
    "ticklabelstandoff": 4,
    "title": {"standoff": 8, "font": {"size": 13}},
}
_STYLE = {
    "font": {"family": "system-ui, sans-serif", "size": 13, "color": "#1c1c1c"},
    "colorway": COLOURS,
    "title": {"x": 0.5, "font": {"size": 20, "weight": "bold"}},
    "legend": {"orientation": "h"},
    "hoverlabel": {"namelength": -1},
    "xaxis": _AXIS,
    "yaxis": _AXIS,
}


def styled(**layout: Any) -> Figure:
    """An empty figure in Trueward's style."""
    return Figure(layout={"template": {"layout": _STYLE}, **layout})


def escaped(text: str) -> str:
    """Escape text for a label, in which Plotly would read some HTML and fill in %{…}."""
    return "".join(f"&#{ord(c)};" if c in "&<>%" else c for c in text)


def as_elements(figures: Mapping[str, Figure]) -> dict[str, str]:
    """The HTML of each figure, for a page that holds Plotly's script."""
    return {
        name: figure.to_html(_CONFIG, include_plotlyjs=False, full_html=False, div_id=name)
        for name, figure in figures.items()
    }


def check_format(path: Path) -> None:
    """Raise now if `save` could not draw a file of this kind."""
    if path.suffix.lower() not in (suffixes := (".html", *_IMAGES)):
        raise OperatorError(f"{path.name} must end in one of {', '.join(suffixes)}.")
    _rendered(styled(height=100), path)


def save(figure: Figure, path: Path) -> None:
    """Write a page or an image, as the path's suffix says."""
    path.write_bytes(_rendered(figure, path))


def _rendered(figure: Figure, path: Path) -> bytes:
    if (suffix := path.suffix.lower()) == ".html":
        return str(figure.to_html(_CONFIG, div_id="figure")).encode()
    from kaleido import calc_fig_sync, errors

    image = {"format": suffix[1:], "width": 1300, "height": figure.layout.height, "scale": 1.5}
    try:
        # Kaleido would otherwise fetch MathJax from the internet.
        return bytes(calc_fig_sync(figure, image, kopts={"mathjax": False}))
    except (errors.ChromeNotFoundError, errors.BrowserFailedError):
        raise OperatorError(
            f"Drawing a {suffix} file needs Chrome or Chromium, and none would start. "
            "Install one, or name an .html file."
        ) from None
