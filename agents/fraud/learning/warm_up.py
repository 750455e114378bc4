"""Compiles the model's kernels beside a process that scores before it learns."""

from functools import cache

import numpy as np

from trueward.agents.second_compiler import SecondCompiler
from trueward.models.ensemble import Ensemble
from trueward.models.ensemble.design import FEWEST_SIGHTINGS, Design
from trueward.models.ensemble.fitting import fit_forest
from trueward.models.ensemble.sample import Weighted
from trueward.models.features.rows import Rows
from trueward.models.strategic import Examples


@cache
def expect_learning() -> None:
    SecondCompiler(__name__)


def warm_up_refits() -> None:
    values = np.arange(float(FEWEST_SIGHTINGS))
    rows, labels = Rows.of_numbers(["x"], values[:, None]), (values % 2).astype(np.int8)
    fit_forest(Design.of(Weighted(rows, labels, values + 1, values, values)))


def warm_up() -> None:
    warm_up_refits()
    model, rows = Ensemble(), Rows.of_numbers(["x"], np.array([[0.0], [1.0]]))
    seeds, zeros = np.arange(2, dtype=np.uint64), np.zeros(2, np.float32)
    labels, previous = np.arange(2, dtype=np.int8), np.full(2, -1, np.int8)
    model.learn(Examples(rows, zeros, zeros, seeds, labels, previous), np.zeros((2, 2), np.float16))
    model.score(rows, seeds)
