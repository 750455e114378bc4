"""The simulated fraudsters, and the learners against them."""

from pathlib import Path

import numpy as np
import pytest
import typer
from scipy.special import expit
from typer.testing import CliRunner

from tests.browser import needs_chromium, opened
from trueward.models.ensemble import Ensemble
from trueward.models.features.rows import number_key
from trueward.simulation.command import fraud
from trueward.simulation.contest import BEST_FIXED, CONTESTANTS, play, run_contest
from trueward.simulation.fraudsters import Traffic
from trueward.simulation.scenario import Behaviour, Scenario
from trueward.simulation.world import FIELDS, PASSING_LOG_ODDS, RESPONSE, World

SLOPES = np.linspace(0.2, 0.6, len(FIELDS))


def aware_and_plain(transactions=100_000, **settings):
    results = run_contest(
        Scenario(transactions=transactions, **settings), ["response-aware", "plain"]
    )
    return results["response-aware"], results["plain"], results[BEST_FIXED]


@pytest.mark.parametrize(("p", "r"), [(2, 2), (1, 2), (1.5, 3), (4, 1.5), (np.inf, 2)])
def test_no_nearby_move_pays_better_than_the_best_response(p: float, r: float) -> None:
    world = World(Scenario(p=p, r=r))
    people = world.arrivals(200)
    moves = world.sent(people, SLOPES) - people.features
    assert not moves[~people.is_fraud].any()

    def payoff(moves: np.ndarray) -> np.ndarray:
        effort = np.linalg.norm(moves / np.sqrt(RESPONSE) / people.skill, ord=p, axis=1)
        return (-moves @ SLOPES - effort**r / r)[people.is_fraud]

    for nudge in np.random.default_rng(0).normal(0, 0.003, (100, len(FIELDS))):
        assert (payoff(moves + nudge) <= payoff(moves)).all()


def test_threshold_fraudsters_stop_at_it_or_stay_put() -> None:
    world = World(Scenario(behaviour=Behaviour.THRESHOLD))
    people = world.arrivals(2000)
    before = people.features @ SLOPES - 3
    after = world.sent(people, SLOPES, before) @ SLOPES - 3
    moved = after != before
    np.testing.assert_allclose(after[moved], PASSING_LOG_ODDS)
    assert 0 < moved.sum() < (people.is_fraud & (before > PASSING_LOG_ODDS)).sum()


def test_traffic_learns_to_evade_from_scores_alone() -> None:
    traffic, fraud_scores = Traffic(), []
    for _ in range(3):
        features, is_fraud = traffic.draw(1000)
        scores = expit(features @ SLOPES - 3)
        traffic.show(scores)
        fraud_scores.append(scores[is_fraud].mean())
    assert fraud_scores[-1] < fraud_scores[0] - 0.1


def test_response_aware_learner_nearly_matches_the_best_fixed_weights() -> None:
    aware, plain, best = aware_and_plain()
    assert aware.regret <= plain.regret / 5
    assert aware.average_precision >= best.average_precision - 0.02


@pytest.mark.parametrize(
    "settings",
    [
        {
            "arbitrary_units": True,
            "correlated_costs": True,
            "label_delay": 5000,
            "transactions": 300_000,
        },
        {"behaviour": Behaviour.LAG},
        {"behaviour": Behaviour.COPY},
        {"drift": 0.4},
    ],
    ids=lambda settings: "+".join(map(str, settings.values())),
)
def test_response_aware_learner_keeps_its_lead_in_harder_worlds(settings) -> None:
    aware, plain, _ = aware_and_plain(**settings)
    assert aware.regret < plain.regret / 2
    assert aware.average_precision > plain.average_precision + 0.03


@pytest.mark.parametrize("drift", [0, 0.4])
def test_awareness_costs_little_when_nobody_games(drift: float) -> None:
    aware, plain, _ = aware_and_plain(behaviour=Behaviour.STILL, drift=drift)
    assert aware.average_precision == pytest.approx(plain.average_precision, abs=0.005)


def test_mixture_feedback_distrusts_cheap_features() -> None:
    results = run_contest(Scenario(transactions=100_000), ["mixture-feedback", "plain"])
    cheap = {name: result.weights[RESPONSE > 1].mean() for name, result in results.items()}
    assert cheap["mixture-feedback"] < (cheap["plain"] + cheap[BEST_FIXED]) / 2


def test_estimated_ease_tells_cheap_features_from_costly_ones() -> None:
    world, model = World(Scenario(arbitrary_units=True)), Ensemble("response-aware")
    play(model, world, world.arrivals(100_000))
    eases = {summary.key: summary.ease for summary in model.linear.describe()}
    np.testing.assert_allclose([eases[number_key(field)] for field in FIELDS], RESPONSE, atol=0.8)


def invoke(*arguments: str):
    app = typer.Typer()
    app.command()(fraud)
    return CliRunner().invoke(app, arguments)


@needs_chromium
def test_command_prints_a_table_and_draws_it(tmp_path: Path) -> None:
    picture = tmp_path / "results.html"
    result = invoke("--transactions", "2050", "--behaviour", "threshold", "--out", str(picture))
    assert result.exit_code == 0
    assert "response-aware" in result.output
    with opened(picture) as page:
        page.wait_for_selector(".legendtext")
        assert page.locator(".legendtext").all_text_contents() == [BEST_FIXED, *CONTESTANTS]


def test_command_refuses_an_unknown_format_before_it_plays() -> None:
    result = invoke("--out", "results.docx")
    assert result.exit_code == 2
    assert ".html" in result.output and "response-aware" not in result.output


def test_command_names_a_bad_setting() -> None:
    result = invoke("--r", "1")
    assert result.exit_code == 2
    assert "r must be" in result.output
