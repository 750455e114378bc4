from collections import defaultdict
from dataclasses import replace

import numpy as np
import pytest
from typer.testing import CliRunner

from trueward.commands.simulate import commands
from trueward.simulation.payments.contest import make, play
from trueward.simulation.payments.fraudsters import Crime
from trueward.simulation.payments.scenario import Defence, Scenario
from trueward.simulation.payments.world import START, World
from trueward.streams.durations import DAY

SMALL = Scenario(days=24, calm_days=6, payments_per_day=500, chargeback_days=2)


def run(approve, scenario=SMALL):
    """The world, each try with its decision, and when each chargeback came."""
    world, tries, chargebacks = World(scenario), [], {}
    for _ in range(24 * scenario.days):
        hour = world.next_hour()
        world.decide(decisions := [approve(each.payment) for each in hour])
        tries += zip(hour, decisions, strict=True)
        chargebacks |= {label["id"]: world.now for label in world.chargebacks()}
    return world, tries, chargebacks


def from_home(payment):
    return payment["ip_country"] == payment["card_country"]


@pytest.fixture(scope="module")
def ruled():
    return run(from_home)


def test_no_field_gives_fraud_away_by_being_there(ruled):
    assert {each.crime for each, _ in ruled[1]} == {None, *Crime}
    shapes = {frozenset((k, type(v)) for k, v in each.payment.items()) for each, _ in ruled[1]}
    assert len(shapes) == 1


def test_chargebacks_come_late_and_only_for_approved_payments(ruled):
    _, tries, chargebacks = ruled
    disputed = [(each, passed) for each, passed in tries if each.payment["id"] in chargebacks]
    assert all(passed for _, passed in disputed)
    assert np.mean([each.crime is not None for each, _ in disputed]) > 0.9
    waits = [chargebacks[each.payment["id"]] - each.payment["time"] for each, _ in disputed]
    assert np.median(waits) / DAY == pytest.approx(2, abs=0.5)


def test_a_retry_follows_a_decline_and_is_linked_to_it(ruled):
    before, retried = {}, set()
    for each, passed in ruled[1]:
        if each.retries:
            earlier, earlier_passed = before[each.payer]
            assert not earlier_passed and earlier["time"] < each.payment["time"]
            assert any(earlier[e] == each.payment[e] for e in ("card", "device", "email"))
            retried.add(each.crime)
        before[each.payer] = each.payment, passed
    assert retried == {None, *Crime}


def test_after_the_calm_spell_fraudsters_get_round_a_rule_from_their_first_try(ruled):
    world, tries, _ = ruled
    assert not any(day.fraud_retries for day in world.days[:6])
    firsts = [(each.payment["time"], ok) for each, ok in tries if each.crime and not each.retries]
    calm = np.mean([passed for time, passed in firsts if time < START + 6 * DAY])
    assert np.mean([passed for time, passed in firsts if time > START + 16 * DAY]) > calm + 0.25


def test_card_testers_slow_down_under_a_velocity_limit():
    latest = defaultdict(float)

    def unhurried(payment):  # By the merchant, which a fresh identity does not change.
        gap = abs(payment["time"] - latest[payment["category"]])
        latest[payment["category"]] = payment["time"]
        return payment["amount"] > 15 or gap > 900

    def usual_gap(tries):
        tests = [e for e, _ in tries if e.crime == Crime.CARD_TESTING and not e.retries]
        return np.median(np.diff(sorted(each.payment["time"] for each in tests)))

    scenario = replace(SMALL, days=60, payments_per_day=100)
    free, limited = (usual_gap(run(rule, scenario)[1]) for rule in (bool, unhurried))
    assert limited > 3 * free


def test_fraudsters_stay_away_when_it_no_longer_pays():
    scenario = replace(SMALL, days=40, payments_per_day=100)
    open_, shut = (run(lambda _, ok=ok: ok, scenario)[0] for ok in (True, False))
    assert sum(day.frauds for day in shut.days[10:]) < 0.5 * sum(d.frauds for d in open_.days[10:])


def test_every_defence_meets_the_same_customers_and_the_accounts_add_up(ruled):
    world, tries, _ = ruled

    def honest(tries):
        return [e.payment | {"id": ""} for e, _ in tries if not e.crime and not e.retries]

    others = honest(run(bool, replace(SMALL, days=8))[1])
    assert honest(tries)[: len(others)] == others
    fraud = sum(e.payment["amount"] + 15 for e, passed in tries if passed and e.crime)
    declines = sum(5 + e.payment["amount"] / 10 for e, ok in tries if not ok and not e.crime)
    assert sum(day.loss for day in world.days) == pytest.approx(fraud + declines)


@pytest.mark.parametrize("defence", [Defence.RULES, Defence.LIGHTGBM, Defence.TRUEWARD])
def test_a_defence_saves_money(defence):
    scenario = Scenario(days=6, calm_days=6, payments_per_day=1000, chargeback_days=0.1)
    lost, undefended = (
        sum(day.loss for day in play(scenario, make(each, None))[4:])
        for each in (defence, Defence.NONE)
    )
    assert lost < 0.8 * undefended


def test_the_command_prints_a_table_and_draws_a_page(tmp_path):
    options = "--days", "2", "--calm-days", "1", "--payments-per-day", "100", "--defence", "none"
    result = CliRunner().invoke(commands, ["payments", *options, "--out", f"{tmp_path}/a.html"])
    assert (result.exit_code, "100%" in result.stdout) == (0, True)
    assert "probing starts" in (tmp_path / "a.html").read_text()


@pytest.mark.parametrize("option", ["--days=0", "--chargeback-days=nan", "--decline-above=2"])
def test_the_command_refuses_a_bad_option(option):
    result = CliRunner().invoke(commands, ["payments", option])
    assert (result.exit_code, "must be from" in result.output) == (2, True)
