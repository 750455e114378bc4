"""`trueward`, on a clock that runs ahead, so that a month's `retention` can pass in seconds.

The first argument is a file that holds the lead in seconds, as a double. It may change at any time.
"""

import mmap
import sys
import time
from pathlib import Path

if __name__ == "__main__":
    with Path(sys.argv.pop(1)).open("rb") as file:
        lead = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ)).cast("d")
    time.time = lambda true=time.time: true() + lead[0]

    from trueward.cli import main

    main()
