"""The crowd's model among scikit-learn's tools."""

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer

from tests.crowd import votes
from trueward import CrowdModel


def labelled(accuracies, **options):
    reports, truth = votes(accuracies, **options)
    frame = pd.DataFrame(reports).astype({"label": int})
    return frame, frame["task"].map(truth).astype(int)


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_pipeline_is_cross_validated_on_tasks_that_it_has_not_seen(scoring):
    frame, truth = labelled([0.9] * 4 + [0.6] * 6)
    rename = FunctionTransformer(lambda table: table.rename(columns={"who": "worker"}))
    table, pipeline = frame.rename(columns={"worker": "who"}), make_pipeline(rename, CrowdModel())
    folds = {"groups": frame["task"], "cv": GroupKFold(3), "scoring": scoring}
    assert 0.9 < cross_val_score(pipeline, table, truth, **folds).mean() < 1


def test_a_search_finds_that_a_lying_crowd_needs_its_prior_trusted():
    frame, truth = labelled([0.25] * 12, per_task=9)
    rows, unknown = np.arange(len(frame)), truth.where(truth.index >= len(frame) // 3)
    # One task to learn from is too few outcomes to show the lie.
    search = GridSearchCV(
        CrowdModel(prior=0.3), {"trust_prior": [False, True]}, cv=[(rows[:9], rows[9:])]
    )
    assert search.fit(frame, truth).best_params_ == {"trust_prior": True}
    assert CrowdModel().fit(frame, unknown).score(frame, truth) > 0.9


def test_predicting_from_reports_keeps_none_of_them():
    frame, _ = labelled([0.8] * 8, tasks=50)
    model = CrowdModel().fit(frame[:200])
    before = model.consensus(), model.workers()
    unseen = frame[200:].assign(label=[7] + [1] * 49)
    assert model.predict(unseen).tolist() == [1] * 50
    assert model.predict_proba(unseen).shape == (50, 2)
    assert (model.consensus(), model.workers()) == before


def test_new_parameters_apply_to_what_was_learned_and_bad_ones_change_nothing():
    model = CrowdModel(trust_majority=False).fit(labelled([0.8] * 8)[0])
    assert model.workers()[0]["score"] is None
    assert model.set_params(trust_majority=True).workers()[0]["score"] > 1
    with pytest.raises(ValueError, match="prior"):
        model.set_params(prior=2)
    assert repr(model) == "CrowdModel(trust_majority=True)"


def test_true_labels_must_match_the_reports_in_number():
    frame, truth = labelled([0.8] * 8, tasks=10)
    with pytest.raises(ValueError, match="for each report"):
        CrowdModel().fit(frame, truth[:10])
