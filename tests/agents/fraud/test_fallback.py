import numpy as np
import pytest

from tests.pipeline import Pipeline
from trueward.agents.alarms.monitor import recent_alarms
from trueward.agents.fraud import metrics
from trueward.agents.fraud.learning.stored_model import LIVE, tables_of
from trueward.streams.runtime.state import State

# Gain, offset, their evidence and the frauds, as a pool held them that scored everything 0.
COLLAPSED = [1.27, -217_526.82, 3.1e3, 41.0, -95.0, 60.0]
STUCK = [0.0, -20.0, 1e9, 1e9, 0.0, 1e4]


def restart_with(pipeline, calibration):
    """The stored model has no guard, which format 1 may lack."""
    state, table = State(pipeline.store, pipeline.store.shards, pipeline.now), tables_of(LIVE)[0]
    state.put(table, [(b"calibration/0", np.array(calibration).tobytes())])
    state.delete(table, [b"guard/0"])
    pipeline.store.commit(state.writes)
    pipeline.restart()
    return pipeline


def fallback_alarms(pipeline):
    return sum(alarm["family"] == "model-fallback" for alarm in recent_alarms(pipeline.store, 1))


def gauge(pipeline):
    state = State(pipeline.store, pipeline.store.shards, pipeline.now)
    pipeline.processor.on_timer(state)
    pipeline.store.commit(state.writes)
    for action in state.after_commit:
        action()
    return metrics.FALLBACK.collect()[0].samples[0].value


def test_a_stored_model_that_has_collapsed_declines_fraud_at_once_raises_one_alarm_and_heals():
    pipeline = Pipeline().train()
    assert (pipeline.model()["fallback"], gauge(pipeline)) == (False, 0)
    restart_with(pipeline, COLLAPSED)
    assert pipeline.score({"id": "a", "risk": 5})["decision"] == "decline"
    assert pipeline.score({"id": "b", "risk": -1})["decision"] == "approve"
    for _ in range(2):
        assert (pipeline.model()["fallback"], gauge(pipeline)) == (True, 1)
        assert fallback_alarms(pipeline) == 1
        pipeline.restart()
    pipeline.train(1500, seed=1, prefix="later")
    assert (pipeline.model()["fallback"], gauge(pipeline)) == (False, 0)
    assert fallback_alarms(pipeline) == 1
    assert pipeline.score({"id": "c", "risk": 5})["decision"] == "decline"


@pytest.mark.parametrize("calibration", [COLLAPSED, STUCK])
def test_a_failure_that_labels_find_raises_one_alarm(calibration):
    pipeline = restart_with(Pipeline().train(), calibration).train(200, seed=1, prefix="later")
    assert pipeline.model()["fallback"] and fallback_alarms(pipeline) == 1
    assert pipeline.model()["members"] == {"linear": 1, "trees": 0}
