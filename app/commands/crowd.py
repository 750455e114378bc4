"""`trueward crowd`."""

import sys
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, TypeVar

from typer import Argument, BadParameter, Option

from trueward.commands.common import options
from trueward.commands.common.admin import with_admin
from trueward.commands.common.arguments import finite, parse_prior, split_assignments
from trueward.commands.common.options import group
from trueward.commands.common.terminal import plain
from trueward.streams.errors import OperatorError

if TYPE_CHECKING:
    from trueward.agents.admin import Admin, Request

commands = group("Read and manage the crowd's projects.")

A = TypeVar("A")
ProjectName = Annotated[str, Option("--project", metavar="NAME", help="The project.")]


@commands.command()
@with_admin
def show(
    admin: "Admin",
    project: Annotated[str | None, Option(metavar="NAME", help="Without it, list them.")] = None,
    task: Annotated[str | None, Option(metavar="ID", help="Show this task.")] = None,
    worker: Annotated[str | None, Option(metavar="ID", help="Show this worker.")] = None,
    flag: Annotated[
        str | None, Option(metavar="NAME", help="Show the workers with this flag, such as ring.")
    ] = None,
) -> object:
    """Print projects, a task or workers as JSON."""
    from trueward.agents.crowd.admin import GetProject, GetWorker, ListProjects, ListWorkers
    from trueward.agents.crowd.browsing import GetTask
    from trueward.agents.crowd.requests import MOST_ROWS

    if task:
        return _ask(admin, GetTask, project=project, task=task)
    if flag:
        return _ask(admin, ListWorkers, project=project, flag=flag, limit=MOST_ROWS)["rows"]
    if worker:
        return _ask(admin, GetWorker, project=project, worker=worker)
    return _ask(admin, GetProject, project=project) if project else admin.call(ListProjects())


@commands.command("set")
@with_admin
def set_(
    admin: "Admin",
    changes: Annotated[
        list[str], Argument(metavar="NAME=VALUE...", help="Such as prior=0.3. NAME= resets one.")
    ],
    project: ProjectName = "default",
    accept_deletion: Annotated[
        bool, Option("--accept-deletion", help="Even if a shorter retire_after deletes data.")
    ] = False,
) -> object:
    """Change a project's settings, without a restart."""
    from trueward.agents.crowd.admin import SetProject

    chosen = {
        name: (parse_prior(value) if name == "prior" else value) if value else None
        for name, value in split_assignments(changes).items()
    }
    return _ask(
        admin, SetProject, project=project, settings=chosen, accept_deletion=accept_deletion
    )


@commands.command()
@with_admin
def gold(
    admin: "Admin",
    task: Annotated[str, Argument(metavar="TASK", help="A pair is LEFT|RIGHT.")],
    label: Annotated[
        str | None, Option(metavar="ANSWER", help="Set it. Join several labels by a bar.")
    ] = None,
    void: Annotated[bool, Option("--void", help="Say that the task has no right answer.")] = False,
    project: ProjectName = "default",
) -> object:
    """Show, set or change a task's gold answer."""
    from trueward.agents.crowd.browsing import GetGold, SetGold

    if label is None and not void:
        return _ask(admin, GetGold, project=project, task=task)
    return _ask(admin, SetGold, project=project, task=task, label=label, void=void)


@commands.command()
@with_admin
def export(admin: "Admin", out: options.ResultsFolder, project: ProjectName = "default") -> None:
    """Write a project's consensus and workers, as a replay does."""
    from trueward.agents.crowd.admin import (
        EXPORT_PARTS,
        Export,
        ExportConfusion,
        GetProject,
        GetRanking,
    )
    from trueward.agents.crowd.kinds import KINDS
    from trueward.agents.crowd.requests import MOST_ROWS
    from trueward.replay.crowd.results import result_files

    about = _ask(admin, GetProject, project=project)
    kind = KINDS[about["kind"] or "labels"]
    with result_files(out, [(kind, about["classes"])]) as files:
        for part in range(EXPORT_PARTS):
            files.write(kind, *_ask(admin, Export, project=project, part=part))
            files.write_confusion(_ask(admin, ExportConfusion, project=project, part=part))
        for offset in count(0, MOST_ROWS) if kind.own_file else ():
            page = _ask(admin, GetRanking, project=project, offset=offset, limit=MOST_ROWS)
            files.write_own(kind, page["rows"])
            if len(page["rows"]) < MOST_ROWS:
                break
    if about["warning"]:
        print(about["warning"], file=sys.stderr)


@commands.command()
@with_admin
def ranking(
    admin: "Admin",
    project: ProjectName = "default",
    limit: Annotated[int, Option(metavar="N", help="How many items. `export` writes all.")] = 100,
) -> object:
    """Print the ranking of a project of pairs as JSON."""
    from trueward.agents.crowd.admin import GetRanking

    return _ask(admin, GetRanking, project=project, limit=limit)


@commands.command()
@with_admin
def pay(
    admin: "Admin",
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the payments, as CSV.")],
    close: Annotated[
        str | None, Option(metavar="NAME", help="Close the open period under this name.")
    ] = None,
    period: Annotated[str | None, Option(metavar="NAME", help="A period closed earlier.")] = None,
    rate: Annotated[
        float | None,
        Option(
            min=0, callback=finite, help="What a point is worth. A closed period keeps its rate."
        ),
    ] = None,
    mturk: Annotated[
        list[Path] | None,
        Option(metavar="BATCH", help="Write bonuses for this Mechanical Turk batch file."),
    ] = None,
    project: ProjectName = "default",
) -> None:
    """Export scores as payments: the open period's so far, or a closed one's."""
    from trueward.agents.crowd.pay_periods import ClosePeriod, GetPayments
    from trueward.agents.crowd.payments import agreed_rate
    from trueward.replay.crowd.pay_files import assignments_in, write_pay
    from trueward.service.crowd import AllPayments

    if close and period:
        raise BadParameter("give --close or --period, not both")
    if mturk and out.resolve() in map(Path.resolve, mturk):
        raise BadParameter("that would overwrite the batch", param_hint="--out")
    needs_rate = BadParameter("bonuses need the dollars that a point is worth", param_hint="--rate")
    if mturk and rate is None and not period:
        raise needs_rate
    assignments = assignments_in(mturk) if mturk else None
    if close:
        _ask(admin, ClosePeriod, project=project, period=close, rate=rate, limit=1)
    asked = {"project": project} | ({"period": name} if (name := close or period) else {})
    page = _found(admin.call(AllPayments(first=GetPayments.read(asked))), asked)
    rate = agreed_rate(page["rate"], rate)
    if mturk and rate is None:
        raise needs_rate
    notes = write_pay(out, page["rows"], 1.0 if rate is None else rate, assignments)
    for note in filter(None, [page["assumption"], *notes]):
        print(plain(note), file=sys.stderr)
    if rate is None:
        print("No rate is given or stored, so each amount is in points.", file=sys.stderr)


@commands.command()
@with_admin
def assign(
    admin: "Admin",
    worker: Annotated[str | None, Option(metavar="ID", help="Find tasks for this worker.")] = None,
    task: Annotated[str | None, Option(metavar="ID", help="Find workers for this task.")] = None,
    count: Annotated[int, Option(metavar="N", help="How many at most.")] = 1,
    project: ProjectName = "default",
) -> object:
    """Lease the next tasks to a worker, or a task to the best workers."""
    from trueward.agents.crowd.admin import Assign

    return _ask(admin, Assign, project=project, worker=worker, task=task, count=count)


def _ask(admin: "Admin", request: "type[Request[A | None]]", **fields: Any) -> A:
    """Call a request with those fields that are not None. An answer of None is an error."""
    given = {field: value for field, value in fields.items() if value is not None}
    return _found(admin.call(request.read(given)), given)


def _found(found: A | None, given: dict[str, Any]) -> A:
    if found is None:
        names = (f"{k} {v!r}" for k, v in given.items() if isinstance(v, str))
        raise OperatorError(f"Nothing is stored for {', '.join(names)}.")
    return found
