"""Tables of payments for `benchmarks.probing`, each with the fields that are cheap to change."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from trueward.simulation.payments.scenario import Scenario
from trueward.simulation.payments.world import World

ROWS, FRAUD_SHARE = 60_000, 0.04


class Source(NamedTuple):
    rows: pd.DataFrame
    is_fraud: np.ndarray
    cheap: list[str]


def category(rng, is_fraud, values, tilt):
    """Honest values follow Zipf's law. Fraud's log-odds for each are off by about `tilt`."""
    honest = 1 / np.arange(1, values + 1)
    fraud = honest * np.exp(tilt * rng.permutation(np.linspace(-1.5, 1.5, values)))
    honest, fraud = (rng.choice(values, len(is_fraud), p=p / p.sum()) for p in (honest, fraud))
    return np.char.add("v", np.where(is_fraud, fraud, honest).astype(str))


def gaussian(rng, data, strength=lambda progress, field: 1):
    """Four numbers and two categories are cheap, and tell more than the five costly fields."""
    is_fraud, progress = rng.random(ROWS) < FRAUD_SHARE, np.linspace(0, 1, ROWS)
    shifts = [1.0, -0.9, 0.8, 0.7, 0.8, -0.6, 0.6, 0.5, 0, 0]
    rows = {
        f"n{i}": rng.normal(size=ROWS) + shift * strength(progress, i) * is_fraud
        for i, shift in enumerate(shifts)
    }
    rows |= {f"c{i}": category(rng, is_fraud, 6, tilt) for i, tilt in enumerate([1.2, 1, 0.7, 0])}
    return Source(pd.DataFrame(rows), is_fraud, ["n0", "n1", "n2", "n3", "c0", "c1"])


def swinging(rng, data):
    """Fraud's shift in each number comes and goes, out of step with the others."""
    return gaussian(rng, data, lambda progress, field: 1 + np.sin(9 * progress + 2 * field))


def handed_over(rng, data):
    """At 40% of the rows, the shift leaves the even numbers and doubles in the odd ones."""
    return gaussian(rng, data, lambda progress, i: np.where(progress < 0.4, 1, 2 * (i % 2)))


def categories(rng, data):
    is_fraud = rng.random(ROWS) < FRAUD_SHARE
    shapes = [(4, 1.5), (12, 1.5), (60, 1.3), (3, 0.8), (8, 0.8), (30, 0.8), (5, 0.6), (200, 0)]
    rows = {f"c{i}": category(rng, is_fraud, *shape) for i, shape in enumerate(shapes)}
    return Source(pd.DataFrame(rows), is_fraud, ["c0", "c1", "c2"])


def skewed(rng, data):
    """Rare fraud of two kinds, in long-tailed, correlated numbers with gaps, and in counts."""
    is_fraud, kind = rng.random(ROWS) < FRAUD_SHARE / 2, rng.random(ROWS) < 0.5
    shifts = np.where(kind[:, None], [1.8, 0, -1.2, 1.2, 0, -0.9], [-1.2, 1.8, -1.2, 0, 1.2, -0.9])
    z = 0.9 * rng.normal(size=(ROWS, 6)) + 0.4 * rng.normal(size=(ROWS, 1))
    z += shifts * is_fraud[:, None]
    rows = pd.DataFrame(np.exp(3 + z).round(2)).add_prefix("n").mask(rng.random(z.shape) < 0.1)
    rows["count"] = rng.poisson(1 + 1.2 * is_fraud)
    rows["c0"] = category(rng, is_fraud, 10, 1.2)
    return Source(rows, is_fraud, ["n0", "n1", "n2", "c0"])


def payments(rng, data):
    """The payments world's tries when all are approved, without their entities."""
    world, tries = World(Scenario(calm_days=365, seed=int(rng.integers(2**32)))), []
    while len(tries) < ROWS:
        tries += (hour := world.next_hour())
        world.decide([True] * len(hour))
    rows = pd.DataFrame([each.payment for each in tries])
    rows = rows.drop(columns=["id", "time", "card", "device", "email", "merchant"])
    cheap = ["amount", "browser", "category", "channel", "hour", "ip_country", "session_seconds"]
    return Source(rows, np.array([each.crime is not None for each in tries]), cheap)


def thinned(rng, rows, is_fraud, cheap, size=ROWS):
    """Every fraud, and some of the honest rows, in their order."""
    kept = is_fraud | (rng.random(len(rows)) < size / len(rows))
    return Source(rows[kept], is_fraud[kept], cheap)


def sparkov(rng, data):
    """A card's history is as the file has it, whatever its fraudster changes."""
    events = pd.read_csv(data / "exports/sparkov/events.csv.gz")
    events["time"] = pd.to_datetime(events["trans_date_trans_time"])
    events = events.sort_values("time", kind="stable")
    rows, card = events[["amt", "category", "gender", "city_pop"]].copy(), events.groupby("cc_num")
    rows["hour"] = events["time"].dt.hour
    rows["age"] = (events["time"] - pd.to_datetime(events["dob"])).dt.days // 365
    rows["previous_amount"] = card["amt"].shift()
    rows["since_last"] = card["time"].diff().dt.total_seconds()
    return thinned(rng, rows, events["is_fraud"].to_numpy(bool), ["amt", "category", "hour"])


def ulb(rng, data):
    """Its fields are anonymous, so the amount and the six that tell most are called cheap."""
    events = pd.read_csv(data / "fraud/ulb_creditcard/events.csv.gz").drop(columns=["id", "time"])
    is_fraud = events.pop("label").to_numpy(bool)
    strongest = events[is_fraud].mean().sub(events.mean()).div(events.std()).abs().nlargest(6)
    return thinned(rng, events, is_fraud, ["Amount", *strongest.index], ROWS // 3)


def phishing(rng, data):
    """What a page and its address look like is cheap. Certificates, age and traffic are not."""
    events = pd.read_csv(data / "fraud/phishing/events.csv.gz").drop(columns=["id", "time"])
    events = events.sample(frac=1, random_state=rng)
    is_fraud = events.pop("label").to_numpy(bool)
    cheap = ["URL_of_Anchor", "Prefix_Suffix", "having_Sub_Domain", "Request_URL", "Links_in_tags"]
    return Source("v" + events.astype(str), is_fraud, [*cheap, "SFH"])
