"""Neither a ring nor agreeing with the crowd gains anything."""

import pytest

from trueward.simulation.crowd.cheats import run_assignment, run_forecasts, run_rings
from trueward.simulation.crowd.contest import make_world


def test_a_ring_that_would_capture_the_consensus_and_the_pay_gets_neither():
    results = run_rings(make_world(600, 0.3, 0.2, seed=1))
    captor = results["8 share a coin, 10% noise"]
    assert captor.accuracy_unguarded < 0.9 and captor.pay_unguarded > 1
    for result in results.values():
        assert result.flagged == 1 and result.accuracy > 0.92 and result.pay < 0.4


def test_the_commonest_label_agrees_more_but_wins_no_work():
    results = run_assignment(make_world(1500, 0.3, 0.2, seed=1))
    assert results["agreeing"][0] > results["honest"][0]
    assert results["agreeing"][1] < 0.05


@pytest.mark.parametrize("prior", [0.3, 0.6])
def test_forecasting_the_others_agrees_more_but_wins_less_weight(prior):
    results = run_forecasts(make_world(1500, prior, 0.2, seed=1), prior)
    assert results["agreeing"][0] > results["honest"][0]
    assert results["agreeing"][1] < results["honest"][1] - 0.005
