"""Runs the fingerprinting attack on each release as it ships, with made-up rows and real noise."""

from collections.abc import Callable, Sequence
from typing import Annotated, Any

import numpy as np
from pydantic import Field

from trueward.agents.privacy.samplers import SecureNoise
from trueward.agents.privacy.series import Series
from trueward.agents.privacy.terms import Terms
from trueward.models.privacy import audit as attacks
from trueward.models.privacy import regression
from trueward.models.privacy.accuracy_first import NoiseReduction
from trueward.models.privacy.continual import Blocks
from trueward.models.privacy.costs import Floats
from trueward.models.privacy.noise import Noise
from trueward.releases.base import Json, Release
from trueward.releases.columns import Columns, Texts
from trueward.releases.regressions import Logistic, Ridge
from trueward.releases.statistics import Counts, Covariance, Mean
from trueward.streams.errors import Refusal
from trueward.streams.validation import validated

_ROWS, _DIMENSIONS = 21, 12
_MIDDLE = 1e6  # Far enough from zero for a non-negative mean of so few rows.
_ONE_COLUMN: Json = {"columns": ["x"], "norm": 1, "intercept": False}


class _Audit(Terms):
    epsilon: Annotated[float, Field(ge=0.01, le=100)]
    trials: Annotated[int, Field(ge=100, le=10**6)]


def _released(request: Release, noise: Noise, texts: Any = None, **numbers: Floats) -> Any:
    size = len(next(iter(numbers.values())))
    return request.plan(Columns(size, numbers, texts or {}), noise).draw()


def _among_zeros(value: float, rows: int = _ROWS) -> Floats:
    return np.append(value, np.zeros(rows - 1))


def _mean(epsilon: float, delta: float = 0, **options: Any) -> attacks.Trial:
    request = Mean(
        column="x", bounds=(_MIDDLE - 1, _MIDDLE + 1), epsilon=epsilon, delta=delta, **options
    )
    # With a person, the target has many rows, which must count for no more than one.
    people = Texts(np.arange(-_ROWS, _ROWS).clip(0), [])

    def release(sign: float, noise: Noise) -> float:
        values = _MIDDLE + 5 * sign * (people.codes == 0 if request.person else _among_zeros(1))
        return float(_released(request, noise, {"id": people}, x=values)["value"] - _MIDDLE)

    return attacks.on_sign(release)


def _counts(epsilon: float) -> attacks.Trial:
    request = Counts(column="c", categories=["a", "b"], epsilon=epsilon)

    def release(sign: float, noise: Noise) -> float:
        codes = np.append(np.arange(100) % 2, int(sign > 0))
        value = _released(request, noise, {"c": Texts(codes, ["a", "b"])}, x=codes)["value"]
        return float(value["b"] - value["a"])

    return attacks.on_sign(release)


def _covariance(epsilon: float, delta: float, *, unbiased: bool) -> attacks.Trial:
    names = list(map(str, range(_DIMENSIONS)))
    request = Covariance(
        columns=names, norm=4, centred=True, unbiased=unbiased, epsilon=epsilon, delta=delta
    )

    def release(rows: Floats, noise: Noise) -> Floats:
        result = _released(request, noise, **dict(zip(names, rows.T, strict=True)))
        return np.asarray(result["value"] - np.diag(result.get("added_to_diagonal", [0])))

    return attacks.on_covariance(release, _ROWS, _DIMENSIONS)


def _regression(request: Logistic | Ridge) -> attacks.Trial:
    def release(sign: float, noise: Noise) -> float:
        value = _released(request, noise, x=_among_zeros(1), label=_among_zeros(sign))["value"]
        return float(value["weights"]["x"])

    return attacks.on_sign(release)


def _series(epsilon: float) -> attacks.Trial:
    terms = {"name": "a", "of": "reports", "every": "1s", "person": "worker", "max_rows": 1}
    tree = validated(Series, terms | {"steps": 3, "epsilon": epsilon}).tree

    def release(sign: float, noise: Noise) -> float:
        blocks, arrivals = Blocks(0, [], []), np.array([[sign > 0], [0], [sign < 0]], float)
        first, second, third = (tree.step(blocks, step, noise)[0] for step in arrivals)
        return float(first + second - (third - second) - 0.5)

    return attacks.on_sign(release)


def _noise_reduction(epsilon: float) -> attacks.Trial:
    """The attack on noise reduction's least noisy model, as if no noisier one had passed."""
    problem, x = regression.Logistic(_ROWS, 1, 1), _among_zeros(1)[:, None]
    search = NoiseReduction(problem, 1000 / epsilon, 0.1, epsilon)
    fits = {sign: problem.fit(x, _among_zeros(sign)).statistic for sign in (-1.0, 1.0)}
    return attacks.on_sign(lambda sign, noise: float(search.copies(fits[sign], noise)[-1][0]))


MECHANISMS: dict[str, Callable[[float, float], attacks.Trial]] = {
    "mean": lambda e, _: _mean(e),
    "mean-gaussian": _mean,
    "mean-by-person": lambda e, _: _mean(e, person="id"),
    "mean-non-negative": lambda e, d: _mean(e, d, non_negative=True),
    "counts": lambda e, _: _counts(e),
    "covariance": lambda e, d: _covariance(e, d, unbiased=False),
    "covariance-unbiased": lambda e, d: _covariance(e, d, unbiased=True),
    "logistic": lambda e, _: _regression(Logistic(**_ONE_COLUMN, epsilon=e)),
    "ridge": lambda e, _: _regression(Ridge(**_ONE_COLUMN, label_bounds=(-1, 1), epsilon=e)),
    "noise-reduction": lambda e, _: _noise_reduction(e),
    "series": lambda e, _: _series(e),
}


def audit(
    mechanisms: Sequence[str] = (),
    *,
    epsilon: float = 1,
    delta: float = 1e-6,
    trials: int = 1000,
    broken: bool = False,
    noise: Noise | None = None,
) -> list[Json]:
    """A lower bound on each mechanism's epsilon. With `broken`, each gets 1% of its noise."""
    validated(_Audit, {"epsilon": epsilon, "delta": delta, "trials": trials})
    if not delta:
        raise Refusal("delta", "must be above zero, since some mechanisms need one")
    if not set(mechanisms) <= MECHANISMS.keys():
        raise Refusal(None, f"the mechanisms are {', '.join(MECHANISMS)}")
    noise = noise or SecureNoise()
    random = np.random.default_rng(int(noise.uniform(1)[0] * 2**53))
    noise, findings = attacks.Weakened(noise) if broken else noise, []
    for name in mechanisms or MECHANISMS:
        found = attacks.attack(MECHANISMS[name](epsilon, delta), trials, delta, random, noise)
        verdict = {"claimed": epsilon, "violated": found.epsilon_at_least > epsilon}
        findings.append({"mechanism": name, **verdict, **found._asdict(), "trials": trials})
    return findings
