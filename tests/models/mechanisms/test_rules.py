"""Worked examples, and searches through every small profile and every lie."""

from fractions import Fraction
from functools import cache
from itertools import combinations, combinations_with_replacement, permutations, product

import numpy as np
import pytest
from pytest import approx

from trueward.models.mechanisms import rules, tallies


def fewest_errors(errors):
    return [Fraction(int(c == errors.sum(0).argmin())) for c in range(errors.shape[1])]


def expected(lottery, errors):
    return sum(chance * count for chance, count in zip(lottery, errors, strict=True) if chance)


def search(rule, profiles, lies_of):
    """Profiles hold each party's errors. Returns those in which a lie pays, and the worst ratio."""
    outcome = cache(lambda profile: rule(np.array(profile)))
    gamed, worst = [], 1
    for profile in profiles:
        honest = outcome(profile)
        if any(
            expected(outcome((*profile[:i], lie, *profile[i + 1 :])), own) < expected(honest, own)
            for i, own in enumerate(profile)
            for lie in lies_of(own)
        ):
            gamed.append(profile)
        totals = np.sum(profile, 0).tolist()
        if errors := expected(honest, totals):
            worst = max(worst, errors / min(totals))
    return gamed, worst


def test_two_classifiers_worked_examples():
    errors = np.array([[2, 3], [4, 0]])
    assert rules.support(errors) == (5, 4)
    assert rules.weighted_majority(errors) == [1, 0]
    assert rules.squared_weights(errors)[0] == Fraction(25, 41)
    parties, predictions = np.repeat([0, 1], [5, 4]), np.tile([1, 0], (9, 1))
    assert list(tallies.lies_among(errors, np.ones(2, int), parties, predictions)) == [(0, 0, 1)]
    tight = np.array([[1, 1], [2, 0]])
    assert expected(rules.weighted_majority(tight), [3, 1]) == 3
    assert expected(rules.squared_weights(tight), [3, 1]) == 2
    assert rules.squared_weights(np.zeros((2, 2), int)) == [1, 0]


@pytest.mark.parametrize(
    ("rule", "gamed", "ratio"),
    [(rules.weighted_majority, 0, 3), (rules.squared_weights, 0, 2), (fewest_errors, 781, 1)],
)
def test_two_classifiers_exhaustively(rule, gamed, ratio):
    def splits(points):
        return [(wrong, points - wrong) for wrong in range(points + 1)]

    kinds = [split for points in range(1, 7) for split in splits(points)]
    profiles = [p for n in (1, 2, 3) for p in combinations_with_replacement(kinds, n)]
    found, worst = search(rule, profiles, lambda own: splits(sum(own)))
    assert (len(profiles), len(found), worst) == (4059, gamed, ratio)


LABELLINGS = list(product((0, 1), repeat=3))


def on_shared_points(candidates, labellings):
    return [tuple((np.array(candidates) != labels).sum(1).tolist()) for labels in labellings]


@pytest.mark.parametrize(
    ("weights", "ratio"),
    [((1, 1), 2), ((1, 1, 1), 7 / 3), ((1, 1, 1, 1), 5 / 2), ((6, 3, 1), 1.98054)],
)
def test_the_random_dictator_exhaustively(weights, ratio):
    chances, promised = rules.dictator_chances(list(map(Fraction, weights)))
    profiles, worst = np.array(list(product(range(8), repeat=len(weights)))), 1
    for candidates in (c for size in range(1, 9) for c in combinations(LABELLINGS, size)):
        errors = np.array(on_shared_points(candidates, LABELLINGS))
        favourites = [np.argmax(rules.random_dictator(row[None], [Fraction(1)])) for row in errors]
        # A party's report moves only its own share of the lottery.
        assert (errors[:, favourites].min(1) == errors[range(8), favourites]).all()
        risks = np.einsum("i,pic->pc", weights, errors[profiles])
        found = np.take_along_axis(risks, np.array(favourites)[profiles], 1) @ np.array(
            chances, float
        )
        assert (found[risks.min(1) == 0] == 0).all()
        worst = max(worst, (found / risks.min(1).clip(1)).max())
    assert worst == approx(ratio, abs=1e-5)
    assert promised == approx(ratio, abs=1e-5)


def test_the_random_dictator_worked_examples():
    errors = on_shared_points([(1, 0, 1), (1, 1, 0), (1, 1, 1)], [(1, 0, 0), (1, 1, 0), (1, 1, 0)])
    lottery = rules.random_dictator(np.array(errors), [Fraction(1, 3)] * 3)
    assert expected(lottery, np.sum(errors, 0).tolist()) == Fraction(7, 3)
    chances, _ = rules.dictator_chances([Fraction(6), Fraction(3), Fraction(1)])
    assert chances == approx([0.735409, 0.210117, 0.054475], abs=1e-6)
    assert rules.dictator_chances([Fraction(0), Fraction(2)]) == ([0, 1], 1)


def on_a_line(*parties, cuts=(0, 0.5, 1.5, 2.5)):
    owners, scores, labels = np.array([(i, *p) for i, own in enumerate(parties) for p in own]).T
    return tallies.errors_at(np.array(cuts), owners, labels, scores)


def test_thresholds_worked_examples():
    errors, below = on_a_line([(0, 1), (0, 1), (1, 0)], [(0, 0), (1, 0), (2, 1)])
    assert errors.sum(0).tolist() == [3, 4, 2, 3]
    assert list(tallies.lies_on_a_line(errors, below)) == [(0, 0, 1)]
    parties = [(1, 0), (2, 1)], [(0, 1), (1, 1), (2, 0)], [(0, 0), (3, 1)]
    errors, _ = on_a_line(*parties, cuts=tallies.cuts_for(np.arange(4.0), 100))
    lottery = rules.iterative_dictator(errors)
    assert lottery == [Fraction(1, 3), Fraction(1, 6), Fraction(1, 2), 0, 0]
    winners = [rules.in_turn(errors, order)[0] for order in permutations(range(3))]
    assert np.bincount(winners).tolist() == [2, 1, 3]
    sampled, _ = rules.sampled_dictator(errors, 2000, 10**6, np.random.default_rng(0))
    assert np.array(sampled, float) == approx(np.array(lottery, float), abs=0.04)
    errors, _ = on_a_line([(0, 1)], *[[(0, 0)] * 3] * 15, cuts=(0, 1))
    assert expected(rules.iterative_dictator(errors), errors.sum(0).tolist()) == 3.75


def test_thresholds_exhaustively():
    points = list(product(range(3), (0, 1)))
    kinds = [own for k in (1, 2, 3) for own in combinations_with_replacement(points, k)]
    errors, below = (
        dict(zip(kinds, map(tuple, t.tolist()), strict=True)) for t in on_a_line(*kinds)
    )
    small = [own for own in kinds if len(own) <= 2]
    pairs = list(combinations_with_replacement(kinds, 2))
    dictator = cache(lambda *rows: rules.iterative_dictator(np.array(rows)))
    plain = cache(lambda *rows: fewest_errors(np.array(rows)))
    lies = {own: {errors[lie] for lie in kinds if below[lie] == below[own]} for own in kinds}

    def liars(rule, profile):
        rows = [errors[own] for own in profile]
        return [
            i
            for i, own in enumerate(profile)
            if min(
                expected(rule(*sorted([*rows[:i], lie, *rows[i + 1 :]])), rows[i])
                for lie in lies[own]
            )
            < expected(rule(*sorted(rows)), rows[i])
        ]

    assert not any(liars(dictator, p) for p in (*pairs, *combinations_with_replacement(small, 3)))
    gamed = [liars(plain, pair) for pair in pairs]
    assert (len(pairs), sum(map(bool, gamed))) == (3486, 405)
    for pair, parties in zip(pairs, gamed, strict=True):
        tables = (np.array([table[own] for own in pair]) for table in (errors, below))
        assert [lie.party for lie in tallies.lies_on_a_line(*tables)] == parties


def test_many_scores_get_a_bounded_number_of_cuts():
    scores = np.random.default_rng(0).beta(0.1, 5, 5000)
    cuts = tallies.cuts_for(scores, 100)
    assert len(cuts) <= 100
    assert (np.diff(cuts) > 0).all()
    assert cuts[0] == scores.min()
    assert cuts[-1] > scores.max()
