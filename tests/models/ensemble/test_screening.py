import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from trueward import FraudModel
from trueward.models.ensemble.binning import Binned
from trueward.models.ensemble.sample import Weighted
from trueward.models.ensemble.screening import lasting_columns
from trueward.models.evaluation import average_precision


def stolen_cards(seed=0, size=12_000, cards=150):
    """Each card is stolen once at most, for a burst of payments that are large and at night."""
    random = np.random.default_rng(seed)
    card, fraud = random.integers(cards, size=size), np.zeros(size, bool)
    for victim, start in enumerate(random.integers(size - 60, size=60)):
        rows = start + random.choice(60, 10, replace=False)
        card[rows], fraud[rows] = victim, True
    real = {"amount": random.normal(size=size), "night": random.normal(size=size)}
    real = {name: values + 1.2 * fraud for name, values in real.items()}
    useless = {name: [f"{name} {c}" for c in card] for name in ("name", "street", "job")}
    useless |= {name: random.random(cards)[card] for name in ("lat", "long", "zip")}
    return pd.DataFrame(real), pd.DataFrame(useless | {"epoch": np.arange(size)}), fraud


@pytest.mark.parametrize("seed", [0, 1])
def test_fields_that_only_name_past_victims_do_not_wreck_the_model(seed):
    real, useless, fraud = stolen_cards(seed)

    def precision(X):
        model = FraudModel().fit(X[:9000], fraud[:9000])
        return average_precision(fraud[9200:], model.predict_proba(X[9200:])[:, 1])

    assert precision(real.join(useless)) > 0.8 * precision(real) > 0.25


def is_kept(column, fraud, is_category=False):
    sample = Weighted(None, fraud.astype(np.int8), np.ones(len(fraud)), None, None)
    binned = [Binned.of(np.float32(column), is_category)]
    return lasting_columns(binned, np.array([is_category]), sample)[0]


def test_names_and_clocks_are_screened_out_and_real_signs_are_not():
    real, useless, fraud = stolen_cards()
    assert is_kept(real["amount"], fraud)
    assert is_kept(real["amount"].mask(np.arange(len(real)) % 2 == 0), fraud)
    assert not is_kept(useless["lat"], fraud)
    assert not is_kept(useless["epoch"], fraud)
    assert not is_kept(pd.factorize(useless["name"])[0], fraud, is_category=True)


@pytest.mark.parametrize("wave", [slice(15_000, None), slice(13_000, None), slice(4500, 5500)])
def test_a_wave_of_attacks_does_not_cost_a_field_its_place(wave):
    random = np.random.default_rng(0)
    amount = random.normal(size=16_000)
    fraud = random.random(len(amount)) < expit(amount - 4)
    fraud[wave] |= amount[wave] < -1
    assert is_kept(amount, fraud)


def test_a_merchant_that_always_draws_fraud_is_kept():
    random = np.random.default_rng(0)
    merchant = random.integers(200, size=16_000)
    fraud = random.random(len(merchant)) < np.where(merchant < 5, 0.5, 0.01)
    assert is_kept(merchant, fraud, is_category=True)
