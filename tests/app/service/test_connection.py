from tests.services import Service
from trueward import settings
from trueward.agents.fraud.admin.erasure import EraseEntity
from trueward.service.connection import connect

SETTINGS = {"fraud__entities": '["card"]', "entity_key": "sixteen characters"}


def test_a_command_just_after_redis_restarts_leaves_the_service_its_shards(redis_server, tmp_path):
    chosen = settings.load(None, redis=redis_server.url, entity_key=SETTINGS["entity_key"])
    with Service(tmp_path, redis=redis_server.url, **SETTINGS) as service:
        service.ready()
        with connect(chosen) as admin:
            holders = admin.store.holders()
        redis_server.kill()
        redis_server.start()
        with connect(chosen) as admin:
            admin.call(EraseEntity.read({"entity": {"field": "card", "value": "1"}}))
            assert admin.store.holders() == holders
