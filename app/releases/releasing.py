"""The one way to a released value: check, draw, pay, and only then show."""

import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import redis

from trueward.agents.privacy.samplers import SecureNoise
from trueward.agents.reports.events import DEFAULT_PROJECT
from trueward.models.privacy.costs import Infeasible
from trueward.models.privacy.noise import MAX_ROWS
from trueward.releases.answers import Claim, digest
from trueward.releases.base import Facts, Release
from trueward.releases.columns import Columns, Source
from trueward.releases.ledger import NO_BUDGET, Entry, Ledger, OverBudget
from trueward.releases.regressions import Logistic, Ridge
from trueward.releases.site import Site
from trueward.releases.sources import File, InMemory
from trueward.releases.statistics import Counts, Covariance, Mean
from trueward.streams.errors import Refusal, Unavailable
from trueward.streams.validation import validated

if TYPE_CHECKING:
    from trueward.releases.stored import StoredReports, StoredTransactions

KINDS = {kind.kind: kind for kind in (Mean, Counts, Covariance, Logistic, Ridge)}


@dataclass(frozen=True)
class Stored:
    """The service's transactions, or a project's reports."""

    what: Literal["transactions", "reports"]
    project: str = DEFAULT_PROJECT

    def at(self, site: Site) -> "StoredTransactions | StoredReports":
        from trueward.releases.stored import StoredReports, StoredTransactions  # Slow to load.

        if self.what not in ("transactions", "reports"):
            raise Refusal("stored", "must be transactions or reports")
        is_crowd = self.what == "reports"
        return StoredReports(site, self.project) if is_crowd else StoredTransactions(site)


def source_of(data: Any) -> Source:
    if isinstance(data, str | PathLike):
        return File(Path(data))
    return data if isinstance(data, File | InMemory) else InMemory(data)


def read_request(kind: str, options: object) -> Release:
    if kind not in KINDS:
        raise Refusal(None, f"a release is one of {', '.join(KINDS)}")
    request: Release = validated(KINDS[kind], options)
    return request


def release(
    site: Site,
    request: Release,
    data: Any,
    show: Callable[[Facts], None] | None = None,
    is_awaited: Callable[[], bool] = lambda: True,
) -> Facts:
    """An answer that `show` fails on, or that nobody awaits, is kept for a retry."""
    if Ledger(site.store).budget() is None:
        raise OverBudget(NO_BUDGET)
    source: Source
    if is_stored := isinstance(data, Stored):
        source = stored = data.at(site)
        stored.check(request.person, request.used)
    else:
        source = source_of(data)

    @cache
    def read() -> Columns:
        return source.read(request.numbers, [*request.texts, *filter(None, [request.person])])

    mark = source.decimal_mark if isinstance(source, File) else None
    terms = digest(request.kind, request.model_dump(), source.name, mark)
    if request.key or is_stored:
        claim = Claim(site.store, terms, key=request.key)
    else:
        version = source.version() if isinstance(source, File) else None
        claim = Claim(site.store, terms, subject=read().digest(), name=version)
    while True:
        if (answer := claim.find()) is None:
            _draw_and_pay(site, claim, request, read(), source.name)
        elif not is_awaited():
            raise Unavailable("the caller has gone")
        # Stored data has no part in the claim, so it is safe for two askers to get one answer.
        elif is_stored or claim.collect(answer):
            break
    if show:
        show(answer.facts)
    if is_stored:
        with suppress(redis.RedisError):
            claim.collect(answer)
    return answer.facts


def _draw_and_pay(site: Site, claim: Claim, request: Release, columns: Columns, of: str) -> None:
    if not request.person and columns.size > MAX_ROWS:
        raise Refusal(None, f"a release takes {MAX_ROWS:,} rows at most")
    if not columns.size and not request.person:
        raise Refusal(None, "there are no rows")
    try:
        plan = request.plan(columns, SecureNoise())
    except Infeasible as error:
        raise Refusal(None, str(error)) from None
    of = f"{', '.join(request.used) or 'rows'} in {of}"
    entry = Entry(time.time(), request.kind, of, request.unit, plan.cost)
    try:
        drawn = plan.draw()
    except Exception:
        Ledger(site.store).spend(entry)  # A failure may tell something of the rows.
        raise
    facts = {
        "release": request.kind,
        **drawn,
        "time": entry.time,
        "cost": {"epsilon": plan.cost.epsilon, "delta": plan.cost.delta},
        "unit": request.unit,
        "neighbours": request.neighbours,
        "warnings": [*columns.warnings, *drawn.get("warnings", ())],
    }
    claim.pay(entry, facts)
