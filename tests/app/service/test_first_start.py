"""A first start, while the kernels that a payment does not need are still being compiled."""

import asyncio
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from numba.core import event

from tests.services import Service
from trueward.agents.fraud.learning import warm_up
from trueward.service.payments import Payments
from trueward.streams.errors import Unavailable
from trueward.streams.events import Event

# The real compilers would take a minute. These last until a file appears.
PROGRAM = """
import os, time
from trueward import cli
from trueward.agents.second_compiler import SecondCompiler
from trueward.service import child

def compile_crowd(groups, real=child.warm_up):
    while not os.path.exists("done"):
        time.sleep(0.05)
    real(groups)

SecondCompiler.has_started = True
SecondCompiler.is_running = property(lambda _: not os.path.exists("done"))
child.warm_up = compile_crowd
cli.main()
"""
ALONE = """
from numba.core import event
from trueward.agents.fraud.warm_up import _process, warm_up_scoring
from trueward.agents.fraud.settings import FraudSettings
from trueward.streams.events import Event

body = b'{"id": %d, "time": %d, "card": "c%d", "email": "a@example.com", "items": [{"sku": "a"}]}'
payments = [Event("transactions", body % (n, 1e9 + 1e5 * n, n % 3), 2e9) for n in range(20)]
for settings in FraudSettings(), FraudSettings(entities=("card", "email")):
    warm_up_scoring(settings)
    with event.install_recorder("numba:compiler_lock") as compiling:
        _process(settings, payments)
    assert not compiling.buffer
"""
OTHERS = {
    "labels": {"id": "first", "label": 1},
    "transactions": [{"id": n, "amount": n} for n in range(40)],
    "reports": {"task": "t", "worker": "w", "label": "cat"},
}


class Compiling(Service):
    program = sys.executable, "-P", "-c", PROGRAM


def test_payments_are_scored_at_once_and_other_events_wait(tmp_path, compiled):
    with ThreadPoolExecutor(3) as threads, Compiling(tmp_path) as service:
        assert service.ready().post("transactions", {"id": "first", "amount": 5})[0] == 200
        others = [threads.submit(service.post, *each) for each in OTHERS.items()]
        time.sleep(0.5)
        assert service.post("transactions", {"id": "second", "amount": 5})[0] == 200
        assert not any(other.done() for other in others)

        (tmp_path / "done").touch()
        assert [other.result()[0] for other in others] == [200] * 3
        assert others[0].result()[1]["status"] == "joined"
        assert service.is_ready()


def test_a_payment_that_has_to_compile_waits_for_its_answer_but_not_in_an_outage():
    engine, asked = SimpleNamespace(is_cold=True, outage=None, overloaded=False), []

    async def submit(events, obstacle):
        asked.append(events)
        if len(asked) != 3:
            raise Unavailable("no answer came in time")
        return [b"approve"]

    payments, one = (
        Payments(engine, SimpleNamespace(submit=submit)),
        [Event("transactions", b"", 0)],
    )
    assert asyncio.run(payments.submit(one)) == [b"approve"]
    engine.outage = "Redis is not answering"
    with pytest.raises(Unavailable):
        asyncio.run(payments.submit(one))


def test_a_second_compiler_for_learning_makes_only_what_the_pipeline_uses(compiled):
    with event.install_recorder("numba:compiler_lock") as compiling:
        warm_up.warm_up()
    assert not compiling.buffer


def test_a_payment_alone_needs_no_kernel_but_those_of_scoring(compiled):
    subprocess.run([sys.executable, "-c", ALONE], check=True)
