"""The one way to a released value: check, pay, and only then draw."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from trueward.agents.privacy.samplers import SecureNoise
from trueward.agents.reports import DEFAULT_PROJECT
from trueward.models.privacy.costs import Infeasible
from trueward.models.privacy.noise import MAX_ROWS
from trueward.releases.base import Facts, Release
from trueward.releases.columns import Source
from trueward.releases.ledger import NO_BUDGET, Ledger, OverBudget
from trueward.releases.regressions import Logistic, Ridge
from trueward.releases.site import Site
from trueward.releases.sources import File, InMemory
from trueward.releases.statistics import Counts, Covariance, Mean
from trueward.streams.errors import Refusal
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


def release(site: Site, request: Release, data: Any) -> Facts:
    noise, ledger, used = SecureNoise(), Ledger(site.store), [*request.numbers, *request.texts]
    if ledger.budget() is None:
        raise OverBudget(NO_BUDGET)
    source: Source
    if isinstance(data, Stored):
        source = stored = data.at(site)
        stored.check(request.person, used)
    else:
        source = source_of(data)
    columns = source.read(request.numbers, [*request.texts, *filter(None, [request.person])])
    if not request.person and columns.size > MAX_ROWS:
        raise Refusal(None, f"a release takes {MAX_ROWS:,} rows at most")
    if not columns.size and not request.person:
        raise Refusal(None, "there are no rows")
    try:
        plan = request.plan(columns, noise)
    except Infeasible as error:
        raise Refusal(None, str(error)) from None
    of = f"{', '.join(used) or 'rows'} in {source.name}"
    budget = ledger.spend(request.kind, of, request.unit, plan.cost)
    facts = plan.draw()
    warnings = [*columns.warnings, *facts.pop("warnings", ())]
    return {
        "release": request.kind,
        **facts,
        "cost": {"epsilon": plan.cost.epsilon, "delta": plan.cost.delta},
        "unit": request.unit,
        "neighbours": request.neighbours,
        "budget": {"spent": budget.spent, "remaining": budget.remaining},
        "warnings": warnings,
    }
