"""Tell which regions, drawn by different annotators, are the same part of an image or a text."""

import math
from dataclasses import dataclass
from typing import Any

_LEAST_OVERLAP = 0.5  # Intersection over union, as is usual in object detection.

Extent = list[tuple[float, float]]


@dataclass(frozen=True)
class Region:
    id: str
    shape: dict[str, Any]

    @property
    def extent(self) -> Extent:
        """The intervals of a box or a span. Other shapes have none."""
        match self.shape:
            case {
                "x": int(x) | float(x),
                "y": int(y) | float(y),
                "width": int(width) | float(width),
                "height": int(height) | float(height),
            }:
                return [(x, x + width), (y, y + height)]
            case {"start": int(start) | float(start), "end": int(end) | float(end)}:
                return [(start, end)]
        return []

    def likeness(self, other: "Region") -> float:
        """Zero for another region. An annotator's copy of a prediction keeps its id."""
        if self.shape == other.shape:
            return 2
        own, theirs = self.extent, other.extent
        if not own or len(own) != len(theirs):
            return float(bool(self.id) and self.id == other.id)
        both = [(max(a, c), min(b, d)) for (a, b), (c, d) in zip(own, theirs, strict=True)]
        shared = _size(both)
        overlap = shared and shared / (_size(own) + _size(theirs) - shared)
        return overlap if overlap >= _LEAST_OVERLAP else 0


class Regions:
    """Those of one image or text, each named for the first that was drawn there."""

    def __init__(self) -> None:
        self._known: dict[str, Region] = {}

    def names(self, drawn: list[Region]) -> list[str]:
        """For one annotation's regions, no two of which are the same."""
        pairs = [
            (-likeness, place, name)
            for place, region in enumerate(drawn)
            for name, known in self._known.items()
            if (likeness := region.likeness(known))
        ]
        names: dict[int, str] = {}
        for _, place, name in sorted(pairs):
            if place not in names and name not in names.values():
                names[place] = name
        for place, region in enumerate(drawn):
            if place not in names:
                is_free = region.id and region.id not in self._known
                names[place] = region.id if is_free else f"{region.id}#{len(self._known) + 1}"
                self._known[names[place]] = region
        return [names[place] for place in range(len(drawn))]


def _size(extent: Extent) -> float:
    return math.prod(max(high - low, 0) for low, high in extent)
