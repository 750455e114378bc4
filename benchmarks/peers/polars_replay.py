"""A backtest: Trueward's default features in Polars, and LightGBM retrained as labels come.

Arguments: FILE OUT LABEL_DELAY_SECONDS AMOUNT ENTITY...
"""

import math
import sys

import numpy as np
import polars as pl
import trees

HOUR, DAY = 3600, 86_400
WINDOWS = {"1h": HOUR, "1d": DAY, "7d": 7 * DAY, "30d": 30 * DAY}
MOST_CATEGORIES = 255  # A field with more, such as an address, is left out.
AXIS, AMOUNT, LABEL, ONE = pl.col("axis"), pl.col("amount"), pl.col("label"), pl.col("one")


def decayed(values, window):
    return values.ewm_sum_by(AXIS, half_life=f"{round(WINDOWS[window] * math.log(2))}i")


def rolling(values, window):
    return values.rolling_sum_by(AXIS, f"{WINDOWS[window]}i")


def history(events, entity, others, delay):
    """Entities lie far apart on one axis of time, which is much faster than a window for each."""
    rows = events.with_columns(axis=pl.col(entity) * 2**32 + pl.col("time")).sort("axis")
    is_first = pl.col(entity).is_first_distinct()

    def last_by(seconds_ago):
        """The place of the latest row that is at least so old, which may be another entity's."""
        return (AXIS.search_sorted(AXIS - seconds_ago, "right").cast(int) - 1).clip(0)

    rows = rows.with_columns(known=last_by(delay), left=last_by(30 * DAY))
    known, left, frauds = pl.col("known"), pl.col("left"), LABEL.cum_sum()
    age = (AXIS - AXIS.gather(known)).replace(0, None)
    made = {f"decayed_count_{w}": decayed(ONE, w) - 1 for w in WINDOWS}
    made |= {f"decayed_amount_{w}": decayed(AMOUNT, w) - AMOUNT for w in WINDOWS}
    made |= {f"count_{w}": rolling(ONE, w) for w in ("1h", "1d", "7d")}
    for w in "7d", "30d":
        made[f"decayed_fraud_{w}"] = decayed(LABEL, w).gather(known) * (-age / WINDOWS[w]).exp()
    for w in "1d", "7d":
        share = (decayed(LABEL, w) / (decayed(ONE, w) + 0.25)).gather(known)
        made[f"decayed_fraud_share_{w}"] = share * (-age / WINDOWS["30d"]).exp()
    since_fraud = AXIS - pl.when(LABEL == 1).then(AXIS).forward_fill().gather(known)
    made |= {
        "amount_1d": rolling(AMOUNT, "1d"),
        "max_amount_1d": AMOUNT.rolling_max_by(AXIS, f"{DAY}i"),
        "previous_amount": pl.when(~is_first).then(AMOUNT.shift()),
        "time_since_last": pl.when(~is_first).then(AXIS.diff()),
        "time_since_first": AXIS - pl.when(is_first).then(AXIS).forward_fill(),
        "fraud_30d": frauds.gather(known) - frauds.gather(left),
        "time_since_fraud": pl.when(since_fraud.is_between(delay, 2**31)).then(since_fraud),
    }
    for i, other in others:
        # A value enters the window with a row that follows a long gap, and leaves before one.
        enters, leaves = (pl.col(f"{gap}{i}").fill_null(2**31) >= 30 * DAY for gap in "<>")
        made[f"distinct_{other}"] = enters.cum_sum() - leaves.cum_sum().gather(left)
    count, spent = pl.col("decayed_count_30d"), pl.col("decayed_amount_30d")
    vs_usual = pl.when(count > 1e-6).then(AMOUNT * count / spent)
    return (
        rows.select("row", AMOUNT, **made)
        .with_columns(
            mean_amount_1d=pl.col("amount_1d") / pl.col("count_1d"),
            amount_vs_usual=vs_usual,
            amount_above_usual=(vs_usual / 2).log().clip(0) * count / (count + 2),
        )
        .sort("row")
        .select(pl.exclude("row", "amount").cast(pl.Float32).name.prefix(f"{entity}."))
    )


def features(table, amount, entities, delay):
    """Also returns the places of the categories among the columns."""
    text = [name for name, kind in table.schema.items() if kind == pl.String and name != "id"]
    codes = table.select(pl.col(text).rank("dense").cast(int))
    few = [name for name in text if name not in entities and codes[name].max() <= MOST_CATEGORIES]
    events = codes.select(
        *entities,
        time=table["time"],
        amount=table[amount],
        label=table["label"].cast(float),
        one=pl.repeat(1.0, pl.len()),
    ).with_row_index("row")
    first, pairs, time = entities[0], list(enumerate(entities))[1:], pl.col("time")
    events = events.with_columns(
        gap.over(first, other).alias(f"{side}{i}")
        for i, other in pairs
        for side, gap in (("<", time.diff()), (">", -time.diff(-1)))
    )
    parts = [
        codes.select(few),
        table.drop("id", "time", "label", *text),
        events.select(
            *(pl.col(f"<{i}").is_null().alias(f"new_{other}") for i, other in pairs),
            hour=time // HOUR % 24,
            weekday=(time // DAY + 3) % 7,
        ),
    ]
    events = events.lazy()
    histories = [history(events, first, pairs, delay)]
    histories += [history(events, other, [(i, first)], delay) for i, other in pairs]
    columns = [column for part in (*parts, *pl.collect_all(histories)) for column in part]
    return pl.DataFrame(columns).cast(pl.Float32).to_numpy(order="c"), list(range(len(few)))


def scores(matrix, categories, times, labels, delay):
    """As in Trueward, the trees are refitted whenever the known labels have grown by a fifth."""
    found, known = np.zeros(len(times)), max(100, np.searchsorted(labels.cumsum(), 10) + 1)
    while (start := np.searchsorted(times, times[min(known, len(times)) - 1] + delay)) < len(times):
        model = trees.fit(matrix[:known], labels[:known], categorical_feature=categories)
        known = math.ceil(1.2 * known)
        end = np.searchsorted(times, times[min(known, len(times)) - 1] + delay)
        found[start:end] = model.predict(matrix[start:end])
    return found


def main(source, out, delay, amount, *entities):
    table = pl.read_csv(source, try_parse_dates=True)
    if table["time"].dtype.is_temporal():
        table = table.with_columns(pl.col("time").dt.epoch("s"))
    table, delay = table.sort("time"), int(delay)
    matrix, categories = features(table, amount, entities, delay)
    times, labels = table["time"].to_numpy(), table["label"].to_numpy()
    score = pl.col("score")
    decision = pl.when(score > 0.8).then(pl.lit("decline")).when(score > 0.2).then(pl.lit("review"))
    table.select("id", score=scores(matrix, categories, times, labels, delay)).with_columns(
        decision=decision.otherwise(pl.lit("approve"))
    ).write_csv(out)


if __name__ == "__main__":
    main(*sys.argv[1:])
