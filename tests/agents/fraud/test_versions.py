import tracemalloc
import zlib

import msgspec
import numpy as np
import pytest

from tests.pipeline import Pipeline, traffic
from trueward.agents.fraud.admin.changes import (
    ImportModel,
    RollBack,
)
from trueward.agents.fraud.admin.queries import ListVersions
from trueward.agents.fraud.learning import versions
from trueward.agents.fraud.learning.stored_model import LoadedModel
from trueward.models.ensemble import Forest
from trueward.models.ensemble.forest import MOST_COLUMNS, MOST_TREES, NODE, NODES
from trueward.streams.durations import DAY


def probe(pipeline, prefix):
    answers = pipeline.send("transactions", *traffic(20, 9, prefix)[0])
    return [answer["score"] for answer in answers], answers[0]["model_version"]


def poison(pipeline):
    pipeline.wait(60)
    transactions, labels = traffic(300, 3, "bad")
    pipeline.send("transactions", *transactions)
    pipeline.send("labels", *({**label, "label": 1 - label["label"]} for label in labels))


def exported(pipeline):
    return msgspec.to_builtins(versions.export(pipeline.settings, pipeline.store, 1, None))


@pytest.fixture
def trained():
    pipeline = Pipeline().train(400)
    pipeline.wait(1)
    return pipeline


def test_a_pinned_version_scores_while_learning_goes_on(trained):
    before = probe(trained.set(pinned="latest"), "a")
    poison(trained)
    trained.restart()
    assert probe(trained, "b") == before
    scores, version = probe(trained.set(pinned=None), "c")
    assert scores != before[0] and version > before[1]


def test_a_rollback_undoes_bad_labels_for_the_trees_too_and_can_itself_be_undone(trained):
    good, version = probe(trained, "a")
    poison(trained)
    bad, spoiled = probe(trained, "b")
    assert trained.call(RollBack(version=version)) == {"model_version": spoiled + 1}
    trained.restart()
    assert probe(trained, "c") == (good, spoiled + 1)
    assert trained.processor.learner.live.model.sample.counts.sum() == 400
    trained.call(RollBack(version=spoiled))
    assert probe(trained, "d")[0] == bad
    assert trained.call(RollBack(version=999)).field == "version"


def test_a_correction_takes_back_only_a_label_that_the_model_still_has(trained):
    def correct(id_):
        before = trained.model()["labels"]
        trained.label(id_, 0)
        return [trained.model()["labels"][kind] - before[kind] for kind in ("honest", "fraud")]

    def mislabel(*ids):
        for id_ in ids:
            trained.score({"id": id_, "risk": ord(id_) / 100})
            trained.label(id_, 1)

    mislabel("a", "b")
    good = trained.set(pinned="latest").set(pinned=None).model()["model_version"]
    trained.wait(1)
    mislabel("c", "d", "e")
    spoiled = trained.call(RollBack(version=good))["model_version"] - 1
    mislabel("f", "g")
    trained.restart()
    assert [correct(id_) for id_ in "acf"] == [[1, -1], [1, 0], [1, -1]]
    trained.call(RollBack(version=spoiled))
    assert [correct(id_) for id_ in "dg"] == [[1, -1], [1, 0]]
    trained.call(ImportModel.read({"file": exported(Pipeline().train(100))}))
    sample = trained.processor.learner.live.model.sample
    before = sample.counts
    assert correct("b") == [1, 0]
    assert (sample.counts - before).tolist() == [1, -1]


def test_a_shadow_that_started_from_nothing_takes_back_no_earlier_label(trained):
    trained.score({"id": "a"})
    trained.label("a", 1)
    trained.set(shadow={"loss": "hinge"}).train(100, prefix="more").restart()
    linear = trained.processor.learner.shadow.model.linear
    honest, fraud = linear.labels_learned
    trained.label("a", 0)
    assert linear.labels_learned == (honest + 1, fraud)


@pytest.mark.parametrize("scorer", ["pinned", "rolled back", "replaced by an import"])
def test_labels_for_another_models_scores_leave_the_model_calibrated(scorer):
    pipeline = Pipeline().train(300, fraud_share=0.05).set(pinned="latest").set(pinned=None)
    sound, version = exported(pipeline), pipeline.model()["model_version"]
    pipeline.wait(1)
    if scorer == "pinned":
        pipeline = Pipeline().train(200, fraud_share=0.5).set(pinned="latest")
    else:
        pipeline.train(600, seed=1, prefix="odd", fraud_share=0.9)
    transactions, labels = traffic(3000, 2, "late", fraud_share=0.05)
    pipeline.send("transactions", *transactions)
    if scorer != "pinned":
        back = scorer == "rolled back"
        pipeline.call(RollBack(version=version) if back else ImportModel.read({"file": sound}))
    for start in range(0, 3000, 200):
        pipeline.send("labels", *labels[start : start + 200])
    transactions, labels = traffic(2000, 3, "new", fraud_share=0.05)
    answers = pipeline.set(pinned=None).send("transactions", *transactions)
    frauds = sum(label["label"] for label in labels)
    assert sum(answer["score"] for answer in answers) == pytest.approx(frauds, rel=0.3)


def test_saved_versions_are_thinned_but_the_pinned_one_stays():
    pipeline = Pipeline(learner="plain").train(100).set(pinned="latest")
    for step in range(150):
        pipeline.train(2, prefix=f"{step}-").wait(DAY / 3)
    saved = [note.version for note in pipeline.call(ListVersions())["saved"]]
    assert (saved[0], saved[-1]) == (151, 1)
    assert 30 < len(saved) == len(pipeline.stored()["versions"]) < 45


def test_an_export_scores_the_same_elsewhere_until_there_is_a_sample_to_refit_on(trained):
    other = Pipeline()
    assert other.call(ImportModel.read({"file": exported(trained)})) == {"model_version": 1}
    other.restart()
    assert probe(other, "a")[0] == probe(trained, "a")[0]
    assert other.model()["features"] == trained.model()["features"]
    trees = other.stored()["model"][b"trees"]
    assert other.train(100).stored()["model"][b"trees"] == trees
    assert other.train(200, prefix="more").stored()["model"][b"trees"] != trees


@pytest.mark.parametrize("damage", ["cut", "chain", "nan", "entities", "format"])
def test_a_damaged_or_unsuitable_model_is_refused(trained, damage):
    other = Pipeline(entities=["card"] if damage == "entities" else [])
    loaded = LoadedModel(trained.settings, trained.stored()["model"])
    if damage == "chain":
        loaded.model.arrays["chains"][0] = 60_000
    loaded.model.arrays["calibration"][0] = np.nan if damage == "nan" else 0
    file = msgspec.to_builtins(versions.ModelFile.of(loaded.pages(), 1, trained.settings, []))
    file |= {"cut": {"model": file["model"][:400]}, "format": {"format": "x"}}.get(damage, {})
    with pytest.raises(
        ValueError, match={"entities": "entities", "format": "format"}.get(damage, "damaged")
    ):
        raise other.call(ImportModel.read({"file": file}))
    assert not other.stored()


def test_trees_that_inflate_without_end_are_refused_in_little_memory():
    pipeline, deflater = Pipeline(), zlib.compressobj(1)
    trees = b"".join(deflater.compress(bytes(2**24)) for _ in range(6)) + deflater.flush()
    file = versions.ModelFile.of({b"trees": trees}, 1, pipeline.settings, [])
    tracemalloc.start()
    refusal = pipeline.call(ImportModel.read({"file": file}))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert "too large" in str(refusal)
    assert peak < 2**26


@pytest.mark.parametrize("excess", [(1, 0, 0), (0, 1, 0), (0, 0, 1)])
def test_a_forest_is_no_larger_than_a_refit_makes(excess):
    def parts(trees, columns, scores):
        sizes = 4 * columns, 0, 0, trees * NODES * NODE.itemsize, 4 * scores
        return [Forest.empty().as_bytes()[0], *map(bytes, (*sizes, 8 * columns * (scores + 1)))]

    largest = np.array([MOST_TREES, MOST_COLUMNS, 8])
    assert len(Forest.of_bytes(parts(*largest.tolist())).nodes) == MOST_TREES
    with pytest.raises(ValueError, match="damaged"):
        Forest.of_bytes(parts(*(largest + excess).tolist()))
