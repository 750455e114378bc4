"""The deployment under test, and what the faults do to it or wait for."""

import signal
import time
from collections import Counter
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from itertools import count
from random import Random

import psutil
import redis

from benchmarks.faults import worker
from benchmarks.faults.traffic import Traffic
from deploy.kafka.launch import free_port
from tests.forks import CONTEXT, Fork
from tests.services import Topics, environment, request, wait_for
from trueward.agents.fraud.store import records, transaction_store
from trueward.agents.router import KINDS
from trueward.streams.redis.store import RedisStore
from trueward.streams.runtime.progress import accept_gap
from trueward.streams.runtime.state import Table

PARTITIONS = 4
WORKERS = 2
TOKENS = {"submit_token": "a-submitters-token", "operator_token": "an-operators-token"}


class Worker:
    def __init__(self, log, variables, step, number, command=None):
        self._log, self.port = log, free_port()
        self._trap = CONTEXT.RawArray("i", 2)
        self.set_trap(step, number)
        command, prepare = command or ["run", "--port", self.port], partial(worker.wrap, self._trap)
        self.process = Fork(command, log.parent, environment(**variables), log, log, prepare)

    @property
    def log(self):
        return self._log.read_text()

    @property
    def has_ended(self):
        return self.process.poll() is not None

    @property
    def is_frozen(self):
        return psutil.Process(self.process.pid).status() == psutil.STATUS_STOPPED

    @property
    def family(self):
        """The worker's process, and then its children."""
        return [
            parent := psutil.Process(self.process.pid),
            *sorted(parent.children(), key=psutil.Process.create_time),
        ]

    def set_trap(self, step, number):
        self._trap[:] = worker.STEPS.index(step), number

    def signal(self, number):
        if not self.has_ended:
            with suppress(psutil.NoSuchProcess):
                for each in self.family[: 1 if number == signal.SIGTERM else None]:
                    each.send_signal(number)

    def request(self, path, body=None, token="operator_token", seconds=30):
        headers = {"Authorization": f"Bearer {TOKENS[token]}"}
        return request(f"http://127.0.0.1:{self.port}{path}", body, headers, seconds)

    def post(self, kind, body, seconds=30):
        return self.request(f"/v1/{kind}", body, "submit_token", seconds)

    def is_ready(self):
        with suppress(OSError):
            return self.request("/readyz") == (200, {"status": "ok"})
        return False


class Rig(ExitStack):
    def __init__(self, broker, folder, seed, kind_of_store):
        super().__init__()
        self._kind_of_store = kind_of_store
        self.broker, self.folder, self.random = broker, folder, Random(f"faults {seed}")
        self.topics, self.workers, self._numbers = Topics(broker.address), [], count()
        self.traffic = Traffic(self.topics, seed, self.workers)
        self.loud_stops, self.lost_decisions, self.lost_outputs = 0, Counter(), set()
        self._confirmed = {}

    def __enter__(self):
        self.redis = self.enter_context(self._kind_of_store(self.folder / "redis"))
        self.open_store(PARTITIONS)
        self.variables = TOKENS | {
            "name": self.topics.cluster.name,
            "kafka": self.broker.address,
            "redis": self.redis.url,
            "entity_key": "a secret for the harness",
            "fraud__entities": '["card"]',
            "session_timeout": "2s",
        }
        self.topics.create(*KINDS, partitions=PARTITIONS)
        self.callback(self.kill_all)
        self.enter_context(self.traffic)
        return self

    def open_store(self, shards=None):
        self.store = RedisStore(self.redis.url, self.topics.cluster.name, shards)

    def start(self, step="claimed", number=0, command=None):
        log = self.folder / f"worker-{next(self._numbers)}.log"
        self.workers.append(Worker(log, self.variables, step, number, command))
        return self.workers[-1]

    def command(self, *arguments, dies_at=None):
        number = signal.SIGKILL if dies_at else 0
        self.ends(self.start(dies_at or "claimed", number, arguments), code=-number)

    def wait(self, condition):
        """A worker that ends while nobody expects it to has failed."""

        def check():
            for ended in (w for w in self.workers if w.has_ended):
                code = ended.process.poll()
                raise AssertionError(f"a worker ended by itself, with {code}:\n{ended.log[-4000:]}")
            return condition()

        return wait_for(check, 120)

    def ends(self, *workers, code):
        for leaving in workers:
            self.workers.remove(leaving)
            self.callback(leaving.signal, signal.SIGKILL)
        self.wait(lambda: all(w.has_ended for w in workers))
        for ended in workers:
            assert ended.process.poll() == code, ended.log[-4000:]

    def kill_all(self):
        for victim in self.workers:
            victim.signal(signal.SIGKILL)
            victim.process.wait()
        self.workers.clear()

    def signal_all(self, number):
        for each in self.workers:
            each.signal(number)

    @contextmanager
    def workers_frozen(self):
        self.signal_all(signal.SIGSTOP)
        time.sleep(0.5)  # For the store to finish what they had sent.
        yield
        self.signal_all(signal.SIGCONT)

    def answers_provisionally(self, cause=""):
        """Every worker refuses a payment, names the cause, and says what it would have decided."""

        def does(each):
            # It may be stored just before the store fails, or afterwards.
            status, answer = each.post("transactions", self.traffic.post_new())
            return status == 503 and cause in answer["error"]["cause"] and answer["provisional"]

        self.wait(lambda: all(map(does, self.workers)))

    def catch_up(self):
        """Wait until there are enough workers, and they have counted some fresh traffic."""
        self.redis.settle()
        self.store.reconnect()
        while len(self.workers) < WORKERS:
            self.start()
        self.wait(lambda: all(w.is_ready() for w in self.workers))
        self.make_progress()

    def make_progress(self):
        rounds = self.traffic.rounds
        self.wait(lambda: self.traffic.rounds > rounds)
        self.count_everything()

    def count_everything(self):
        with self.traffic.paused():
            sent = dict(self.traffic.tally)
        keys = [key for key, times in sent.items() if self._confirmed.get(key) != times]

        def counted():
            try:
                found = zip(keys, self.store.get(worker.TALLY, keys), strict=True)
                keys[:] = [key for key, times in found if int(times or 0) < sent[key]]
            except redis.RedisError:
                self.store.reconnect()
            return not keys

        self.wait(counted)
        self._confirmed = sent

    def whole(self, name):
        self.store.catch_up()
        shards = (self.store.get_all(Table(name, s)) for s in range(self.store.shard_count))
        return {key: value for entries in shards for key, value in entries.items()}

    def stops_loudly(self, *findings):
        """Every worker ends and says why, and so does one that is started afterwards."""
        for _ in range(2):
            workers = list(self.workers or [self.start()])
            self.ends(*workers, code=1)
            for ended in workers:
                last_words = ended.log.splitlines()[-1]
                assert "trueward accept-gap" in last_words, ended.log[-4000:]
                assert any(finding in last_words for finding in findings), last_words
        self.loud_stops += 1

    def accept_gap(self):
        accept_gap(self.store)

    def excuse_what_redis_lost(self, outputs_before):
        """Only these decisions may be made a second time. Callers have to send theirs again."""
        self._confirmed = {}
        self.store.reconnect()
        self.lost_outputs |= outputs_before - self.whole(worker.OUTPUTS).keys()
        traffic = self.traffic
        recent = [id_.encode() for id_ in list(traffic.transactions)[-20_000:]]
        kept, _ = transaction_store.stored_as(records.SCORED, recent, self.store)
        for id_ in map(bytes.decode, set(recent) - set(kept)):
            self.lost_decisions[id_] += 1
            if traffic.answered.pop(id_, None):
                traffic.unanswered.append(traffic.transactions[id_])
