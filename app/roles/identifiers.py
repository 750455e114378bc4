"""Tells identifiers from quantities, and picks the entities among them. No label is used."""

from collections.abc import Sequence

import numpy as np

from trueward.roles.fields import Field, Floats
from trueward.streams.personal import Kind

MANY_VALUES = 30
MANY_WORDS = 100
MOST_COMPARED = 40
FEWEST_REPEATS = 0.005
"""The least share of rows that must repeat a value, for a field to be an entity."""

_PEOPLE = "user|customer|cust|client|account|acct|buyer|payer|shopper|member|sender|orig"
_CARDS = "card|cc|pan|fingerprint|iban|wallet"
_OTHERS = "device|e ?mail|ip|phone|merchant|terminal|seller|payee|recipient|dest|store|shop"
_OF_AN_ID = "id|uuid|guid|key|hash|token|ref|reference|number|num|no|address|name"
_QUANTITIES = (
    "amount|amt|total|price|value|balance|limit|fee|income|salary|age|count|days?|hours?|minutes?"
    "|seconds?|years?|months?|score|pop|population|quantity|qty|length|size|distance|duration|sum"
    "|max|distinct|attempts|tenure|cents"
)
_CODES = "zip(code)?|post(al|code)|mcc|code|bin|iin|sku|id|type|status|country|currency|category"
_IDENTIFYING = (Kind.CARD, Kind.IBAN, Kind.ACCOUNT, Kind.EMAIL, Kind.PHONE, Kind.IP, Kind.TOKEN)


def hint_rank(field: Field) -> int:
    """A rank by name or kind: 3 for a customer, 2 for a card, 1 for another entity, or else 0."""
    for rank, words in ((3, _PEOPLE), (2, _CARDS), (1, _OTHERS)):
        if field.ends_in(f"({words})( ?({_OF_AN_ID}))?") and field.kind is not Kind.NAME:
            return rank
    return 2 if field.kind is Kind.CARD else int(field.kind in _IDENTIFYING)


def is_wordy(field: Field) -> bool:
    """Whether the values are like a name or a street, and unlike `u_1093` or `QVPSPJUOCKZAR`."""
    return field.mostly(r".*[^\W\d]\S* .*|.* [^\W\d].*|[^\W\d_][^\dA-Z_]*|\D{1,3}")


def is_identifier(field: Field, fields: Sequence[Field]) -> bool:
    """Whether its values name things, of which there are many. The other fields may show it."""
    count = len(field.values)
    if field.is_numeric and (not field.is_whole or field.ends_in(_QUANTITIES)):
        return False
    if hint_rank(field):  # `"card": "visa"` and `"new_device": 1` name no one.
        is_vague = is_wordy(field) or (field.is_numeric and not field.ends_in(_OF_AN_ID))
        return count >= MANY_VALUES or (count > 2 and not is_vague)
    if not field.is_numeric:
        return count >= (MANY_WORDS if is_wordy(field) else min(MANY_VALUES, field.size / 10 + 5))
    if count < MANY_VALUES:
        return False
    if field.ends_in("id"):
        return True
    low, middle, high = np.quantile(field.distinct_numbers, [0.05, 0.5, 0.95])
    if low >= 1e8:
        return True
    # Ids are spread evenly, where sums and counts trail off.
    if low < 0 or min(middle, np.nanmedian(field.numbers) * 2) - low < 0.25 * (high - low):
        return False
    others = (other.ranks for other in fields[:MOST_COMPARED] if other is not field)
    return _is_lumpy(field) or any(_equals_agree(field, other) for other in others)


def _is_lumpy(field: Field) -> bool:
    """Whether numbers repeat more often than their neighbours occur, as ids do and sizes do not."""
    steps, counts = np.diff(field.distinct_numbers).astype(np.int64), field.counts.astype(float)
    # A default such as 0, or a cap, is common in a quantity too.
    counts = counts.clip(0, max(np.quantile(counts, 0.99, method="lower"), 2))
    same, nearest = counts @ (counts - 1), (counts[1:] * counts[:-1])[steps == np.gcd.reduce(steps)]
    return bool(same > 1.02 * nearest.sum() + 4 * np.sqrt(2 * same))


def _equals_agree(field: Field, other: Floats) -> bool:
    """Whether rows with equal values are more alike in another field than those with the next."""
    rows = np.random.default_rng(0).permutation(np.flatnonzero(field.filled & ~np.isnan(other)))
    rows = rows[np.argsort(field.codes[rows], kind="stable")]
    gaps, is_same = np.abs(np.diff(other[rows])), np.diff(field.codes[rows]) == 0
    same, others = gaps[is_same], gaps[~is_same]
    if min(len(same), len(others)) < MANY_VALUES - 1:
        return False
    error = np.sqrt(same.var() / len(same) + others.var() / len(others))
    return bool(others.mean() - same.mean() > max(4 * error, 0.03))


def is_code(field: Field) -> bool:
    """Whether its numbers stand for kinds, as a merchant's category code does."""
    if not field.is_numeric:
        return field.mostly(r"\d+") and len(field.values) > 2
    if not field.is_whole or len(field.values) <= 2 or field.ends_in(_QUANTITIES):
        return False
    numbers = field.distinct_numbers
    is_year = numbers[0] >= 1900 and numbers[-1] <= 2100
    is_sparse = field.repeats > field.size / 2 and np.median(np.diff(numbers)) > 1
    looks_it = numbers[0] >= 1000 and numbers[-1] < 10 * numbers[0] and is_sparse and not is_year
    return field.ends_in(_CODES) or bool(looks_it and np.mean(numbers % 10 == 0) < 0.5)


def comes_back(field: Field) -> bool:
    return field.repeats >= max(FEWEST_REPEATS * field.size, 3)


def follows_from(field: Field, owner: Field) -> bool:
    """Whether each value of `owner` always comes with the same value of this field."""
    rows = np.flatnonzero(owner.filled & field.filled)
    rows = rows[np.argsort(owner.codes[rows], kind="stable")]
    again = np.diff(owner.codes[rows]) == 0
    changes = (np.diff(field.codes[rows]) != 0)[again]
    # People move house now and then. But a card on another device, however rarely, is news.
    if is_wordy(field):
        return bool(len(changes) >= MANY_VALUES and changes.mean() <= 0.01)
    return bool(len(changes) >= MANY_VALUES and len(rows) >= 0.9 * field.size and not changes.any())


def adds_nothing_to(field: Field, owner: Field) -> bool:
    """Whether a field tells nothing that `owner` does not.

    A name adds nothing to a card. The user whose card it is does, if users have several.
    """
    groups_them = len(field.values) < 0.97 * len(owner.values) and not is_wordy(field)
    return not groups_them and follows_from(field, owner)


def by_promise(candidates: Sequence[Field], fields: Sequence[Field]) -> list[Field]:
    """The candidates, most like a customer first: by name, then by how many fields follow."""

    def promise(field: Field) -> tuple[int, bool, int, bool]:
        followers = sum(follows_from(other, field) for other in fields if other is not field)
        return hint_rank(field), not is_wordy(field), followers, field.filled.mean() > 0.9

    return sorted(candidates, key=promise, reverse=True)
