"""Compiles every pipeline's kernels, or loads them from the cache."""

from trueward.agents.crowd.warm_up import warm_up as crowd
from trueward.agents.experts.processor import warm_up as experts
from trueward.agents.fraud.warm_up import warm_up as fraud


def warm_up() -> None:
    for pipeline in (fraud, crowd, experts):
        pipeline()


if __name__ == "__main__":
    # Beside a service that is starting, a second core can compile what it will come to last.
    experts()
    crowd()
