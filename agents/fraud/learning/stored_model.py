"""An ensemble as it is kept in the store, and the refitting of its trees."""

import logging
import math
import time
import zlib
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Annotated

import numpy as np
from msgspec import Meta, msgpack
from numpy.typing import NDArray
from pydantic import TypeAdapter

from trueward.agents.fraud import metrics
from trueward.agents.fraud.features.names import cell_of
from trueward.agents.fraud.settings import ModelSettings
from trueward.agents.fraud.store import records
from trueward.models.ensemble import Ensemble, Floor, Forest, Refit
from trueward.models.ensemble.sample import SIZE
from trueward.streams.runtime.pages import PagedArrays
from trueward.streams.runtime.state import State, Store, Table

LEARNER_SHARD = 0
LIVE, SHADOW = "model", "shadow"

LABELS_TO_TRUST = 5
"""Of each class. A model that has seen only fraud, say, would decline everybody."""
REST_PER_REFIT = 30
"""A service waits this many times a refit's CPU time before it starts the next."""
LABELS_TO_LAG, FRAUDS_TO_LAG = 10_000, 1000
LAG_SHARE, MOST_LAG = 0.2, 8192
"""A replay keeps its old trees for this share of the labels so far, but for no more than these."""

Pages = Mapping[bytes, bytes]
"""All that scoring needs: the arrays' pages, the trees, the version and its `skipped` spans."""
Span = tuple[int, int]
"""The live model's versions after the first, up to and with the second."""

VERSION, _TREES, SAMPLE_TOTALS = b"version", b"trees", b"totals"
_SKIPPED = b"skipped"
_PROMOTION = b"promotion"
_Promotion = TypeAdapter(tuple[ModelSettings, ModelSettings])
"""The settings that a promoted shadow took the place of, and its own."""
_MOST_SPANS = 100
_MOST_BYTES = 16 * 2**20
_REST_AFTER_FAILURE = 600
_FOREST_PARTS = len(Forest._fields)
_TreeParts = Annotated[list[bytes], Meta(max_length=2 * _FOREST_PARTS + 1)]
"""Those of the trees, and then of any floor."""

_fitter = ThreadPoolExecutor(1, "refit")
log = logging.getLogger(__name__)


def new_model(settings: ModelSettings) -> Ensemble:
    options = settings.model_dump(include={"learner", "scores", "loss", "optimiser"})
    costs = settings.all_costs  # One on `card.count_1h` is on its decayed sum too.
    costs |= {cell_of(field): cost for field, cost in costs.items()}
    return Ensemble(**options, costs=costs, cheap={*settings.cheap, *map(cell_of, settings.cheap)})


def _model_part(settings: ModelSettings) -> ModelSettings:
    return ModelSettings(**settings.model_dump(include=set(ModelSettings.model_fields)))


def tables_of(name: str) -> tuple[Table, Table]:
    """Of the model, which every worker reads, and of its sample, which only the learner does."""
    return Table(name, LEARNER_SHARD), Table(f"{name}-sample", LEARNER_SHARD)


def inflate(packed: bytes) -> bytes:
    """Raises ValueError past a size that no model reaches."""
    inflater = zlib.decompressobj()
    content = inflater.decompress(packed, _MOST_BYTES)
    if not inflater.eof:
        raise ValueError("it is cut short or too large")
    return content


class LoadedModel:
    """A model to score with.

    Attributes:
        settings: Those given or, if it was promoted in place of just those, its shadow's.
        skipped: The spans of versions that it does not descend from, after rollbacks and imports.
    """

    def __init__(self, settings: ModelSettings, pages: Pages) -> None:
        self.settings = self._given = _model_part(settings)
        self.model = new_model(settings)
        self._paged = PagedArrays(self.model.arrays)
        self._trees = self._promotion = self._stored_promotion = b""
        self.load(pages)

    @property
    def status(self) -> str:
        counts = self.model.linear.labels_learned
        return records.STATUSES[any(counts) + (min(counts) >= LABELS_TO_TRUST)]

    def load(self, pages: Pages, *, saved: bool = True) -> None:
        if (promotion := pages.get(_PROMOTION, b"")) != self._promotion:
            self._configure(promotion)
        if saved:
            self._stored_promotion = promotion
        self._paged.load(pages, saved=saved)
        self.version = int(pages.get(VERSION, 0))
        self.skipped = np.frombuffer(pages.get(_SKIPPED, b""), "<i8").reshape(-1, 2)
        if (trees := pages.get(_TREES, b"")) != self._trees:
            parts = msgpack.decode(inflate(trees), type=_TreeParts) if trees else []
            self.model.forest = Forest.of_bytes(parts[:_FOREST_PARTS]) if parts else Forest.empty()
            floor = Floor.of_bytes(parts[_FOREST_PARTS:])
            # A linear learner that took over from a mixture would never refit it.
            self.model.floor = Floor.empty() if self.model.linear_only else floor
            self._trees = trees

    def pages(self) -> dict[bytes, bytes]:
        pages = dict(PagedArrays(self.model.arrays).changes())
        pages[_SKIPPED] = self.skipped.tobytes()
        if self._promotion:
            pages[_PROMOTION] = self._promotion
        return pages | {_TREES: self._trees, VERSION: b"%d" % self.version}

    def pages_in_place_of(self, live: ModelSettings) -> Pages:
        """Pages from which a model with the `live` settings goes on to learn as this one does."""
        return self.pages() | {_PROMOTION: _Promotion.dump_json((_model_part(live), self.settings))}

    def _configure(self, promotion: bytes) -> None:
        replaced, settings = _Promotion.validate_json(promotion) if promotion else (None, None)
        if settings is None or replaced != self._given:  # Settings that have changed since win.
            promotion, settings = b"", self._given
        self._promotion = promotion
        if settings != self.settings:
            arrays, sample = dict(PagedArrays(self.model.arrays).changes()), self.model.sample
            self.settings, self.model, self._trees = settings, new_model(settings), b""
            self.model.sample, self._paged = sample, PagedArrays(self.model.arrays)
            self._paged.load(arrays)  # So that it knows what is stored.

    def has_skipped(self, versions: NDArray[np.int64]) -> NDArray[np.bool_]:
        found = np.zeros(len(versions), np.bool_)
        for after, last in self.skipped.tolist():
            found |= (after < versions) & (versions <= last)
        return found


class StoredModel(LoadedModel):
    """The owner of `LEARNER_SHARD` writes it, and other workers follow."""

    def __init__(self, name: str, settings: ModelSettings, store: Store, *, writer: bool) -> None:
        self._table, self._sample_table = tables_of(name)
        super().__init__(settings, store.get_all(self._table))
        self._job: Future[tuple[Refit, float]] | None = None
        self._rest_until = self._take_at = 0.0
        if writer:
            self._load_sample(store.get_all(self._sample_table), saved=True)

    def follow(self, store: Store) -> None:
        [latest] = store.get(self._table, [VERSION])
        if int(latest or 0) != self.version:
            self.load(store.get_all(self._table))

    def publish(self, state: State) -> None:
        """Store what has changed, as a new version."""
        self.version += 1
        if self._promotion != self._stored_promotion:
            state.put(self._table, [(_PROMOTION, self._promotion)])
            self._stored_promotion = self._promotion
        state.put(self._table, [*self._paged.changes(), (VERSION, b"%d" % self.version)])
        self.save_sample(state)

    def replace(self, pages: Pages, sampled_until: float, state: State) -> None:
        """Become another model, and keep only the rows that were sampled by a time."""
        version, sample = self.version, self.model.sample
        self.load(pages, saved=False)
        self.version, self._job = version, None
        sample.drop(np.flatnonzero(sample.entries["added_at"] > sampled_until))
        sample.totals["added"] = 0
        if not sample.counts.any():
            sample.totals[:] = 0
        state.put(self._table, [(_TREES, self._trees), (_SKIPPED, self.skipped.tobytes())])
        self.publish(state)

    def skip(self, span: Span, state: State) -> None:
        """Note that it has none of what these versions learned. The span ends at the latest."""
        earlier = [each for each in self.skipped.tolist() if each[0] < span[0]]
        self.skipped = np.array([*earlier, span][-_MOST_SPANS:], "<i8")
        state.put(self._table, [(_SKIPPED, self.skipped.tobytes())])

    def copy(self, other: "StoredModel", state: State) -> None:
        self.replace(other.pages() | {_PROMOTION: b""}, math.inf, state)
        if not self.model.linear_only:
            self.model.sample.load(other.model.sample.rows(), saved=False)
            self.model.sample.totals[:] = other.model.sample.totals
            self.save_sample(state)

    def delete(self, state: State) -> None:
        state.delete(self._table, [*state.store.get_all(self._table), *state.writes[self._table]])
        state.delete(self._sample_table, [SAMPLE_TOTALS, *(b"%d" % slot for slot in range(SIZE))])

    def add_to_sample(self, stored: Mapping[bytes, bytes], state: State) -> None:
        """Take over part of another model's sample."""
        slots = self._load_sample(stored, saved=False)
        self.model.sample.entries["added_at"][slots] = state.now
        self.save_sample(state)

    def drop_from_sample(self, slots: np.ndarray, state: State) -> int:
        if dropped := self.model.sample.drop(slots):
            self.save_sample(state)
        return dropped

    def save_sample(self, state: State) -> None:
        sample = self.model.sample
        changes = [(b"%d" % slot, row) for slot, row in sample.changes()]
        if changes or not self.model.linear_only:
            state.put(self._sample_table, [*changes, (SAMPLE_TOTALS, sample.totals.tobytes())])

    def refit_now(self, state: State) -> None:
        if self.model.refit_is_due:
            self._take_refit(*self.model.start_refit()(), state)

    def refit_beside(self, state: State) -> None:
        """Refit in another thread, and wait for the result a fixed number of labels later.

        So the scores never depend on timing. While labels are few, each matters, and none waits.
        """
        labels = self.model.sample.totals[0]["labels"]
        if labels >= self._take_at:
            self.finish_refit(state)
        if labels < LABELS_TO_LAG or self.model.forest.metadata[0]["fraud"] < FRAUDS_TO_LAG:
            self.refit_now(state)
        elif self._job is None and self.model.refit_is_due:
            self._job = _fitter.submit(_timed, self.model.start_refit())
            self._take_at = labels + min(LAG_SHARE * labels, MOST_LAG)

    def finish_refit(self, state: State) -> None:
        """Wait for any refit that is under way, and take it up."""
        job, self._job = self._job, None
        if job:
            self._take_refit(*job.result()[0], state)

    def refit_in_background(self, state: State) -> None:
        """Start a refit in another thread, or take up its result. A lost one is just redone."""
        if self._job is None:
            if state.now >= self._rest_until and self.model.refit_is_due:
                self._job = _fitter.submit(_timed, self.model.start_refit())
        elif self._job.done():
            job, self._job = self._job, None
            if error := job.exception():
                log.error("The trees could not be refitted; the last ones stay", exc_info=error)
                self._rest_until = state.now + _REST_AFTER_FAILURE
                state.count(metrics.REFITS["failed"])
            else:
                fitted, seconds = job.result()
                self._rest_until = state.now + REST_PER_REFIT * seconds
                self._take_refit(*fitted, state)

    def refit_without_rest(self, state: State) -> bool:
        """True while a refit is under way."""
        if self._job is None:
            self._rest_until = 0.0
        self.refit_in_background(state)
        return self._job is not None

    def _take_refit(self, forest: Forest, floor: Floor, state: State) -> None:
        self.model.take_refit(forest, floor)
        self._trees = zlib.compress(msgpack.encode(forest.as_bytes() + floor.as_bytes()), 1)
        state.put(self._table, [(_TREES, self._trees)])
        state.count(metrics.REFITS["done"])
        self.publish(state)

    def _load_sample(self, stored: Mapping[bytes, bytes], *, saved: bool) -> list[int]:
        sample = self.model.sample
        rows = {int(slot): row for slot, row in stored.items() if slot != SAMPLE_TOTALS}
        sample.load(rows, saved=saved)
        if SAMPLE_TOTALS in stored:
            sample.totals[:] = np.frombuffer(stored[SAMPLE_TOTALS], sample.totals.dtype)
        return list(rows)


def _timed(fit: Callable[[], Refit]) -> tuple[Refit, float]:
    started = time.thread_time()
    return fit(), time.thread_time() - started
