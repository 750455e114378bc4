"""A table of payments as a team might export it, with a known role for each column."""

import numpy as np
import pandas as pd

ROLES = {
    "row": "noise",
    "payment_id": "id",
    "created": "time",
    "epoch_ms": "noise",
    "user_id": "entity",
    "holder": "noise",
    "street": "noise",
    "signed_up": "date",
    "lat": "coordinates",
    "lon": "coordinates",
    "device": "entity",
    "merchant_id": "entity",
    "mcc": "code",
    "channel": "category",
    "amount_eur": "amount",
    "items": "number",
    "risk": "number",
    "currency": "noise",
    "receipt": "noise",
    "dispute_reason": "leak",
    "is_fraud": "label",
}


def payments(size=3000, seed=0):
    random = np.random.default_rng(seed)
    users = max(size // 10, 5)
    user, merchant = random.integers(users, size=size), random.zipf(1.3, size) % (users // 2)
    seconds = 1_700_000_000 + np.sort(random.integers(60 * 86400, size=size))
    fraud = random.permutation(size) < max(size // 20, 4)
    device = np.where(fraud, users + random.integers(users // 5, size=size), user)

    def words(count):
        return np.array(["".join(random.choice(list("abcdefghij"), 7)) for _ in range(count)])

    def written(seconds):
        return pd.to_datetime(seconds, unit="s").strftime("%Y-%m-%d %H:%M:%S")

    columns = {
        "row": np.arange(size),
        "payment_id": [f"pay_{n:x}" for n in random.integers(2**60, size=size)],
        "created": written(seconds),
        "epoch_ms": seconds * 1000,
        "user_id": random.choice(900_000, users, replace=False)[user] + 100_000,
        "holder": [f"{word.title()} Smith" for word in words(users)[user]],
        "street": [f"12 {word.title()} Road" for word in words(users)[user]],
        "signed_up": written(1_600_000_000 + random.integers(10**8, size=users))[user],
        "lat": random.uniform(45, 55, users).round(4)[user],
        "lon": random.uniform(2, 20, users).round(4)[user],
        "device": [f"d-{n * 7919 % 100_003:x}" for n in device],
        "merchant_id": [f"m{n}" for n in merchant],
        "mcc": random.choice([4121, 5411, 5541, 5732, 5812, 5999, 7011, 7995], size),
        "channel": random.choice(["web", "app", "shop"], size),
        "amount_eur": random.lognormal(3 + fraud, 1).round(2),
        "items": random.geometric(0.4, size),
        "risk": random.normal(3.5 * fraud),
        "currency": "EUR",
        "receipt": [f"Order of {word}" for word in words(size)],
        "dispute_reason": np.where(fraud, random.choice(["stolen", "not mine"], size), None),
        "is_fraud": fraud.astype(int),
    }
    return pd.DataFrame(columns)
