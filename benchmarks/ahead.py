"""`trueward`, on a clock that runs ahead, so that a month's `retention` can pass in seconds.

The first argument is a file that holds the lead in seconds, as a double. It may change at any time.
"""

import mmap
import sys
import time
from pathlib import Path

from trueward import cli, process

true_time = time.time


def rest_by_the_true_clock():
    """Or each leap would end the rest after a refit, which keeps refits to 3% of a core."""
    from trueward.agents.fraud.learning.stored_model import StoredModel

    refit = StoredModel.refit_in_background

    def refit_in_background(model, state):
        model._rest_until += (lead := state.now - true_time())
        refit(model, state)
        model._rest_until -= lead

    StoredModel.refit_in_background = refit_in_background


if __name__ == "__main__":
    with Path(sys.argv.pop(1)).open("rb") as file:
        leads = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("d")
    time.time = lambda: true_time() + leads[0]
    process.set_up()
    rest_by_the_true_clock()
    cli.main()
