"""The file of a replay's scores, whose rows are in the order of the input's."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np

from trueward.agents.fraud.replay_processor import DECISIONS
from trueward.replay.fraud.replay import Scored
from trueward.streams.files import CsvWriter
from trueward.streams.files.ordering import spool

_DECISIONS = np.array(DECISIONS, object)


@contextmanager
def score_file(path: Path, was_sorted: bool) -> Iterator[Callable[[Scored], None]]:
    with CsvWriter(path, ["id", "score", "decision"]) as writer:
        if not was_sorted:
            yield lambda scored: writer.write_columns(*_columns(scored))
            return
        with spool() as rows:

            def hold(scored: Scored) -> None:
                ids, scores, decisions = _columns(scored)
                cells = zip(ids, scores.tolist(), decisions, strict=True)
                rows.add(scored.positions, scored.positions, cells)

            yield hold
            for _, batch, _ in rows.sorted():
                writer.write(batch)


def _columns(scored: Scored) -> tuple[list[str], Any, list[str]]:
    return list(map(bytes.decode, scored.ids)), scored.scores, _DECISIONS[scored.decisions].tolist()
