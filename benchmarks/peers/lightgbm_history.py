"""LightGBM with history features, and with fields chosen by hand for each export."""

import lightgbm
import numpy as np
import pandas as pd

HOUR, DAY = 3600, 86400
WINDOWS = {"1h": HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
REFITS = 16
EARLY_REFITS = 10
PARAMETERS = {
    "objective": "binary",
    "learning_rate": 0.05,
    "num_leaves": 31,
    "min_data_in_leaf": 20,
    "feature_fraction": 0.7,
    "lambda_l2": 5.0,
    "max_delta_step": 2.0,
    "num_threads": 1,
    "verbose": -1,
}
TREES = 300
CHOICES = {
    "cloudwalk": {
        "amount": "transaction_amount",
        "entities": ["user_id", "card_number", "merchant_id", "device_id"],
    },
    "ecommerce": {
        "amount": "purchase_value",
        "entities": ["device_id"],
        "plain": ["source", "browser", "sex", "age"],
        "dates": ["signup_time"],
    },
    "sparkov": {
        "amount": "amt",
        "entities": ["cc_num", "merchant"],
        "plain": ["category", "gender", "city_pop"],
        "dates": ["dob"],
    },
}


def seconds(dates):
    parsed = pd.to_datetime(dates, format="mixed")
    return (parsed - pd.Timestamp(0)).dt.total_seconds().to_numpy()


def history(events, times, labels, delay, entity, amount, others):
    """What was known of an entity's earlier rows. The events are in order of time."""
    owners = pd.factorize(events[entity])[0]
    order = np.argsort(owners, kind="stable")
    own, at, spent = owners[order], times[order], events[amount].to_numpy()[order]
    # One rising axis, on which entities lie too far apart for a window to span two.
    axis = own * 2 * (np.ptp(at) + 30 * DAY + delay) + (at - at.min())
    row, first = np.arange(len(own)), np.searchsorted(own, own)
    sums, frauds = (np.r_[0, np.cumsum(values)] for values in (spent, labels[order]))
    made = {"count": row - first, "since_first": at - at[first]}
    for name, window in WINDOWS.items():
        start = np.searchsorted(axis, axis - window, side="right")
        made[f"count_{name}"], made[f"sum_{name}"] = row - start, sums[row] - sums[start]
        made[f"mean_{name}"] = pd.Series(sums[row] - sums[start]) / (row - start)
    made["to_mean"] = spent / made["mean_30d"]
    made["previous_amount"] = np.where(row > first, np.roll(spent, 1), np.nan)
    made["since_last"] = np.where(row > first, at - np.roll(at, 1), np.nan)
    known = np.searchsorted(axis, axis - delay, side="right")
    made["frauds"] = frauds[known] - frauds[first]
    made["fraud_rate"] = pd.Series(made["frauds"]) / (known - first)
    for other in others:
        new = ~events.duplicated([entity, other]).to_numpy()[order]
        made[f"distinct_{other}"] = pd.Series(new).groupby(own).cumsum()
    table = pd.DataFrame(made, dtype=float).mask(pd.Series(own < 0), axis=0)
    return table.set_axis(order).sort_index().add_prefix(f"{entity}_")


def features(events, times, labels, delay, amount, entities, plain=(), dates=()):
    table = events[[amount, *plain]].copy()
    for name in table.select_dtypes(exclude="number"):
        table[name] = table[name].astype("category")
    table["hour"], table["weekday"] = times % DAY // HOUR, times // DAY % 7
    for name in dates:
        table[name] = times - seconds(events[name])
    histories = [
        history(events, times, labels, delay, entity, amount, [e for e in entities if e != entity])
        for entity in entities
    ]
    return pd.concat([table, *histories], axis=1)


def scores(table, times, labels, delay):
    """Each part of the file is scored by trees fitted to the labels known at its start."""
    found, size = np.zeros(len(table)), len(table)
    early = np.geomspace(size / 100, size / REFITS, EARLY_REFITS, endpoint=False)
    starts = np.r_[early, np.arange(1, REFITS) * size / REFITS].astype(int)
    for part in np.split(np.arange(size), starts):
        known = np.searchsorted(times, times[part[0]] - delay)
        if 0 < labels[:known].sum() < known:
            data = lightgbm.Dataset(table[:known], labels[:known])
            found[part] = lightgbm.train(PARAMETERS, data, TREES).predict(table.iloc[part])
    return found
