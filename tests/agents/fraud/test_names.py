import pytest
from pydantic import ValidationError

from trueward.agents.fraud.features import names
from trueward.agents.fraud.settings import FraudSettings
from trueward.models.features.rows import number_key
from trueward.streams.errors import Refusal

SETTINGS = FraudSettings(
    entities=("card", "card.bin", "zip+dob"), amount="total", ignore={"note"}, coordinates=("y,x",)
)


@pytest.mark.parametrize(
    ("name", "meaning"),
    [
        ("card.count_5m", ("count", "card", "", 300, "")),
        (" Card.COUNT_1.5h ", ("count", "card", "", 5400, "")),
        ("card.amount_1d", ("sum", "card", "", 86400, "")),
        ("card.sum_total_1d", ("sum", "card", "", 86400, "")),
        ("card.bin.distinct_Card_2w", ("distinct", "card.bin", "card", 14 * 86400, "")),
        ("card.distinct_card.bin_1m", ("distinct", "card", "card.bin", 60, "")),
        ("zip+dob.max_a_1h_1s[ v = 1.0_2d ]", ("max", "zip+dob", "a_1h", 1, "v=1.0_2d")),
        ("card.fraud_share_7d", ("share", "card", "", 7 * 86400, "fraud")),
        ("card.time_since_last[Declined]", ("time_since_last", "card", "", 0, "declined")),
        ("card.speed_y", ("speed", "card", "y", 0, "")),
    ],
)
def test_a_name_gives_a_definition(name, meaning):
    d = names.parse(name, SETTINGS)
    assert (d.aggregate, d.entity, d.field, d.window, d.filter) == meaning
    assert names.parse(d.name, SETTINGS) == d
    assert names.draws_on_history(d.cell, SETTINGS.entities)


@pytest.mark.parametrize("name", ["amount", "card", "card.country", "order.new_customer", "."])
def test_a_plain_field_is_no_feature(name):
    assert names.parse(name, SETTINGS) is None
    assert not names.draws_on_history(name, SETTINGS.entities)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("shop.count_5m", "'shop' is not an entity"),
        ("shop.amount_vs_usual", "'shop' is not an entity"),
        ("card.count_0m", "longer than zero"),
        ("card.count_121d", "longer than retention, 120d"),
        ("card.count_1h[lost]", "a filter is"),
        ("card.count_1h[x=]", "a filter is"),
        ("card.fraud_1h[declined]", "no other filter"),
        ("card.count_1h[card.bin=4111]", "only as a hash"),
        ("card.count_1h[contact=ann@example.com]", "only as a hash"),
        ("card.distinct_note_1h", "ignored"),
        ("card.mean_card.bin_1h", "not a number"),
        ("card.new_card", "itself"),
        ("card.linked_fraud_country_1h", "not an entity"),
        ("card.speed_x", "not the latitude"),
        ("card.share_1h", "needs a filter"),
    ],
)
def test_a_faulty_name_is_refused_with_its_cause(name, cause):
    with pytest.raises(Refusal, match=cause):
        names.parse(name, SETTINGS)
    with pytest.raises(ValidationError, match=cause):
        FraudSettings(**SETTINGS.model_dump() | {"features": [name]})


@pytest.mark.parametrize("pairs", [["y"], ["y,y"], ["y,x,z"], ["y,"], ["y,note"], ["y,x", "y,z"]])
def test_coordinates_are_pairs_of_numbers(pairs):
    with pytest.raises(ValidationError, match="coordinates"):
        FraudSettings(coordinates=pairs, ignore=["note"])


def test_a_decayed_sum_keeps_the_cell_that_stored_models_know_it_by():
    assert names.parse("card.decayed_count_1h", SETTINGS).cell == "card.count_1h"
    features = names.model_features(SETTINGS)
    assert len({number_key(d.cell) for d in features}) == len(features)
    assert [names.name_of(d.cell, SETTINGS.entities) for d in features] == [
        d.name for d in features
    ]
