"""`trueward audit`."""

from typing import TYPE_CHECKING, Annotated

from typer import Argument, Exit, Option, Typer

from trueward.commands.common import options
from trueward.commands.common.terminal import print_json, refusing

if TYPE_CHECKING:
    pass

commands = Typer()


@commands.command()
def audit(
    mechanisms: Annotated[
        list[str] | None, Argument(metavar="[MECHANISM]...", help="By default, all.")
    ] = None,
    epsilon: Annotated[float, Option(metavar="E", help="The claim to test.")] = 1.0,
    delta: Annotated[float, Option(metavar="D", help="For those that need one.")] = 1e-6,
    trials: Annotated[int, Option(metavar="N", help="More can prove a larger epsilon.")] = 1000,
    broken: Annotated[
        bool, Option("--broken", help="Cut the noise to 1%, to see the attack succeed.")
    ] = False,
    as_json: options.AsJson = False,
) -> None:
    """Attack each mechanism on made-up rows. The status is 1 if one leaks more than it claims."""
    from trueward.releases import audit as attack

    with refusing():
        findings = attack(
            mechanisms or (), epsilon=epsilon, delta=delta, trials=trials, broken=broken
        )
    if as_json:
        print_json(findings)
    else:
        print(f"{'mechanism':22}claimed  proven at least")
        for found in findings:
            verdict = "VIOLATED" if found["violated"] else "nothing found"
            print("{mechanism:22}{claimed:7g}{epsilon_at_least:17.2f} ".format(**found), verdict)
        print(
            "\nEach bound holds with 99.9% confidence. An audit can refute a claim, not prove it."
        )
    raise Exit(any(found["violated"] for found in findings))
