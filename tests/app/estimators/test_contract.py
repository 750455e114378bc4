"""What every model promises. A new subclass of `Estimator` in the package joins by itself."""

import copy
import inspect
import pickle
import pkgutil
from importlib import import_module
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit
from sklearn.base import clone, is_classifier
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import estimator_checks

import trueward
from trueward import estimators
from trueward.estimators import experts
from trueward.estimators.base import BinaryClassifier, Estimator

MODELS = [
    member
    for found in pkgutil.iter_modules(estimators.__path__, "trueward.estimators.")
    for _, member in inspect.getmembers(import_module(found.name), inspect.isclass)
    if issubclass(member, Estimator)
    and member.__module__ == found.name
    and not inspect.isabstract(member)
]
CLASSIFIERS = [model for model in MODELS if issubclass(model, BinaryClassifier)]


class Data(NamedTuple):
    X: pd.DataFrame
    truth: np.ndarray
    supervised: bool

    def rows(self, chosen):
        """The arguments of `fit` or `partial_fit`."""
        return (self.X[chosen], self.truth[chosen]) if self.supervised else (self.X[chosen],)

    def asked(self, X):
        """The argument of `predict`."""
        return X if self.supervised else X["task"].tolist()

    def accuracy(self, model, X, y=None):
        return np.mean(model.predict(self.asked(X)) == self.truth[X.index])


def data_for(kind):
    """A classifier gets three noisy probabilities of each label, and any other model gets votes."""
    random = np.random.default_rng(0)
    if kind in CLASSIFIERS:
        truth = random.integers(2, size=400)
        chances = (0.25 + 0.5 * truth[:, None] + random.normal(0, 0.2, (400, 3))).clip(0, 1)
        return Data(pd.DataFrame(chances, columns=["ann", "bo", "cy"]), truth, True)
    tasks, workers = np.divmod(random.permutation(400), 10)
    truth = random.integers(2, size=40)[tasks]
    labels = np.where(random.random(400) < 0.85, truth, 1 - truth)
    return Data(pd.DataFrame({"task": tasks, "worker": workers, "label": labels}), truth, False)


@pytest.fixture(params=MODELS, ids=lambda kind: kind.__name__)
def kind(request):
    return request.param


@pytest.fixture
def data(kind):
    return data_for(kind)


ALL, FIRST, LAST = slice(None), slice(300), slice(300, None)


def answers(model, data):
    return model.predict_proba(data.asked(data.X))


def other_parameters(kind):
    """The first parameter that is a flag or a choice, set to something that is not its default."""
    for name, parameter in inspect.signature(kind).parameters.items():
        if isinstance(parameter.default, bool):
            return {name: not parameter.default}
    hints = inspect.signature(kind).parameters.values()
    choice = next(p for p in hints if all(isinstance(a, str) for a in p.annotation.__args__))
    return {choice.name: choice.annotation.__args__[-1]}


def test_every_public_model_is_found():
    assert sorted(model.__name__ for model in MODELS) == sorted(trueward.__all__)


def test_the_docstring_has_each_parameter_an_example_and_references(kind):
    parts = ["Args:", ">>> ", "References:", *kind().get_params()]
    assert [part for part in parts if part not in kind.__doc__] == []


def test_parameters_are_shown_cloned_and_set(kind):
    changed = other_parameters(kind)
    [(name, value)] = changed.items()
    assert repr(kind()) == f"{kind.__name__}()"
    assert repr(kind(**changed)) == f"{kind.__name__}({name}={value!r})"
    expected = kind().get_params() | changed
    assert clone(kind(**changed)).get_params() == expected
    assert kind().set_params(**changed).get_params() == expected


def test_fit_takes_up_new_parameters_and_names_a_bad_one(kind, data):
    [(name, value)] = other_parameters(kind).items()
    model = kind().fit(*data.rows(FIRST)).set_params(**{name: value})
    assert getattr(model.fit(*data.rows(FIRST)).settings_, name) == value
    with pytest.raises(ValueError, match=name):
        kind(**{name: "nonsense"}).fit(*data.rows(FIRST))


def test_a_new_model_or_a_clone_holds_only_its_parameters_even_once_asked(kind, data):
    for model in (kind(), clone(kind().fit(*data.rows(FIRST)))):
        assert len(model.predict(data.asked(data.X))) == len(data.X)
        assert vars(model) == kind().get_params()


def test_what_is_learned_has_an_underscore(kind, data):
    learned = vars(kind().fit(*data.rows(FIRST))).keys() - kind().get_params().keys()
    assert learned and all(name[0] == "_" or name[-1] == "_" for name in learned)


def test_inputs_are_left_untouched(kind, data):
    before = copy.deepcopy(data)
    answers(kind().fit(*data.rows(FIRST)).partial_fit(*data.rows(LAST)), data)
    pd.testing.assert_frame_equal(data.X, before.X)
    np.testing.assert_array_equal(data.truth, before.truth)


def test_equal_data_gives_equal_answers_whatever_was_learned_or_asked_before(kind, data):
    used = kind().fit(*data.rows(LAST))
    answers(used, data)
    expected = answers(kind().fit(*data.rows(FIRST)), data)
    np.testing.assert_array_equal(answers(used.fit(*data.rows(FIRST)), data), expected)
    np.testing.assert_array_equal(answers(used, data), expected)


def test_the_order_of_columns_and_the_kind_of_table_do_not_matter(kind, data):
    expected, (X, *y) = answers(kind().fit(*data.rows(ALL)), data), data.rows(ALL)
    for table in (X[X.columns[::-1]], X.to_dict("records")):
        np.testing.assert_allclose(answers(kind().fit(table, *y), data), expected, atol=0.02)


def test_the_prediction_is_the_likeliest_class(kind, data):
    model = kind().fit(*data.rows(ALL))
    chances = answers(model, data)
    np.testing.assert_allclose(chances.sum(axis=1), 1)
    likeliest = np.array(model.classes_)[chances.argmax(axis=1)]
    assert model.predict(data.asked(data.X)).tolist() == likeliest.tolist()


@pytest.mark.parametrize(
    "copied", [lambda m: pickle.loads(pickle.dumps(m)), Estimator.snapshot], ids=["pickle", "copy"]
)
def test_a_copy_gives_the_same_next_hundred_answers(kind, data, copied):
    def next_answers(model):
        given = []
        for row in range(300, 400):
            given.append(model.predict_proba(data.asked(data.X[row : row + 1])))
            model.partial_fit(*data.rows(slice(row, row + 1)))
        return given

    model = kind().fit(*data.rows(FIRST))
    twin = copied(model)
    np.testing.assert_array_equal(next_answers(model), next_answers(twin))


def test_it_ends_a_pipeline(kind, data):
    pipeline = make_pipeline(FunctionTransformer(), kind()).fit(*data.rows(ALL))
    expected = answers(kind().fit(*data.rows(ALL)), data)
    np.testing.assert_array_equal(answers(pipeline, data), expected)


def test_it_is_cross_validated_and_searched_over(kind, data):
    options = {"scoring": data.accuracy, "cv": KFold(3), "error_score": "raise"}
    assert cross_val_score(kind(), *data.rows(ALL), **options).min() > 0.85
    grid = {name: [value] for name, value in other_parameters(kind).items()}
    assert GridSearchCV(kind(), grid, **options).fit(*data.rows(ALL)).best_score_ > 0.85


@pytest.mark.parametrize("kind", CLASSIFIERS)
@pytest.mark.parametrize("names", [(0, 1), (False, True), ("no", "yes"), (-1, 1), ("b", "a")])
@pytest.mark.parametrize("scoring", [None, "roc_auc"])
def test_a_classifier_takes_any_two_labels(kind, data, names, scoring):
    y = np.array(names)[data.truth]
    # Experts forecast the later class, so with the classes reversed they are all wrong.
    if names[0] > names[1] and kind is trueward.ExpertsModel:
        data = data._replace(X=1 - data.X)
    assert is_classifier(kind())
    assert cross_val_score(kind(), data.X, y, scoring=scoring, cv=2).min() > 0.9


@pytest.mark.parametrize("kind", CLASSIFIERS)
def test_a_matrix_is_not_mistaken_for_named_columns(kind, data):
    model = kind().fit(*data.rows(ALL))
    assert (model.n_features_in_, list(model.feature_names_in_)) == (3, ["ann", "bo", "cy"])
    with pytest.raises(ValueError, match="fitted on columns with names"):
        model.predict(data.X.to_numpy())


def test_scikit_learns_checks_of_parameters(kind):
    for check in (
        estimator_checks.check_no_attributes_set_in_init,
        estimator_checks.check_parameters_default_constructible,
        estimator_checks.check_do_not_raise_errors_in_init_or_set_params,
        estimator_checks.check_get_params_invariance,
        estimator_checks.check_set_params,
    ):
        check(kind.__name__, kind())


DO_NOT_APPLY = {
    "check_estimators_empty_data_messages": "rows with no fields still have a rate of yes",
    "check_estimators_partial_fit_n_features": "columns may join a model that only learns online",
    "check_n_features_in_after_fitting": "as above",
}
NOT_FOR_EXPERTS = {
    "check_classifiers_train": "it only weighs forecasts, and these numbers forecast nothing",
    "check_positive_only_tag_during_fit": "the test rescales its input",
    "check_fit_non_negative": "the test rescales its input",
    "check_supervised_y_no_nan": "NaN is a task with no outcome",
}


@estimator_checks.parametrize_with_checks(
    [kind() for kind in CLASSIFIERS],
    expected_failed_checks=lambda model: (
        DO_NOT_APPLY | (NOT_FOR_EXPERTS if isinstance(model, trueward.ExpertsModel) else {})
    ),
)
def test_scikit_learns_checks_of_classifiers(estimator, check, monkeypatch):
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")  # Or one check skips itself.
    # The checks make up numbers on any scale, and forecasts must be probabilities.
    read = experts._read_table
    monkeypatch.setattr(experts, "_read_table", lambda X: read(expit(np.asarray(X, float))))
    check(estimator)
