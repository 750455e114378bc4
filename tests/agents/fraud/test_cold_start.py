import numpy as np

from trueward.agents.fraud.settings import FraudSettings
from trueward.replay.fraud.replay import LabelDelay, Replay
from trueward.streams.files import Chunk


def test_with_no_label_a_burst_scores_higher_up_to_a_cap_and_is_still_approved():
    cards = ["a"] * 25 + ["b", None]
    columns = {"id": list(map(str, range(27))), "time": 1.7e9 + np.arange(27.0), "card": cards}
    replay = Replay(FraudSettings(entities=["card"]), b"key", LabelDelay(rows=100))
    scored = list(replay.run([Chunk(range(27), 1.0, columns | {"label": np.zeros(27)})]))
    scores = np.concatenate([each.scores for each in scored]).round(3)
    assert scores[[0, 2, 19, 24, 25, 26]].tolist() == [0.018, 0.052, 0.268, 0.268, 0.018, 0.018]
    assert not any(each.decisions.any() for each in scored)
