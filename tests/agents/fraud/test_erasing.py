import pytest

from tests.pipeline import Pipeline
from tests.sharded import Workers
from trueward.agents.fraud.admin.erasure import Entity, EraseEntity
from trueward.streams.durations import DAY

SENT = {"id": "a", "card": "c", "amount": 1}


def erase(pipeline, meanwhile=lambda: None):
    return pipeline.call(EraseEntity(entity=Entity(field="card", value="c")), meanwhile)


def test_labels_that_come_during_an_erase_leave_nothing_of_the_entity():
    pipeline, labels = Pipeline(entities=["card"]), iter([0, 1] * 9)
    pipeline.score(SENT)
    hashed = pipeline.processor.scoring.reader.hash("card", "c")
    erased = erase(pipeline, lambda: pipeline.label("a", next(labels)))
    assert (erased["transactions"], erased["histories"]) == (1, 1)
    for name, table in pipeline.stored().items():
        assert not any(hashed in key + value for key, value in table.items()), name


def test_labels_on_their_way_between_workers_leave_nothing_of_the_entity():
    workers, ids = Workers(entities=["card"]), list(map(str, range(12)))
    workers.send("transactions", *(SENT | {"id": id_} for id_ in ids))
    hashed = workers.processors[0].scoring.reader.hash("card", "c")
    workers.delayed = []
    workers.send("labels", *({"id": id_, "label": int(id_) % 2} for id_ in ids))
    erased = workers.call(EraseEntity, entity={"field": "card", "value": "c"})
    assert (erased["transactions"], erased["histories"]) == (12, 1)
    workers.deliver()
    assert not len(workers.processors[0].learner.live.model.sample.tagged(hashed))
    for name, table in workers.store.tables.items():
        assert not any(hashed in key + value for key, value in table.items()), name


@pytest.mark.parametrize("restarted", [False, True])
def test_an_erased_id_that_is_sent_again_matures_and_expires_on_its_new_clock(restarted):
    pipeline = Pipeline(entities=["card"], maturity="30d")
    pipeline.send("transactions", SENT, {"id": "other"})
    erase(pipeline)
    if restarted:
        pipeline.restart()
    pipeline.wait(29 * DAY)
    pipeline.score(SENT)
    for days, honest in ((2, 1), (29, 2)):
        pipeline.wait(days * DAY)
        assert pipeline.model()["labels"]["honest"] == honest
    pipeline.wait(88 * DAY)
    assert pipeline.explain("a") and not pipeline.explain("other")
    pipeline.wait(2 * DAY)
    assert "transactions" not in pipeline.stored()
