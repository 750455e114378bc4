"""Latency through Kafka while a broker that has none of the deployment's partitions is frozen.

python -m benchmarks.frozen_broker [--rate 200] [--seconds 10]
"""

import argparse

from benchmarks import kafka, latency, workload
from benchmarks.workspace import scratch
from deploy.kafka.launch import Broker
from tests.services import wait_for

# Kafka would drop a frozen broker from its metadata, which would end the trial early.
PATIENT = {"broker.session.timeout.ms": 600_000}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rate", type=int, default=200, help="transactions a second")
    parser.add_argument("--seconds", type=int, default=10)
    given = parser.parse_args()
    with (
        scratch() as folder,
        scratch() as other,
        Broker(folder, properties=PATIENT) as first,
        kafka.deployment(first.address) as (topics, [worker], _),
        first.another(other) as second,
    ):
        wait_for(lambda: len(topics.admin(lambda a: a.describe_cluster())["brokers"]) == 2)
        worker.stop()
        worker.start()  # So that every client of it knows both brokers.
        latency.train(topics, worker.ready(), workload.PLAIN)

        def report(case, seed):
            waits = latency.measure(topics, worker, workload.PLAIN, given.rate, given.seconds, seed)
            print("{}: median {:.1f} ms, p99 {:.1f} ms".format(case, *waits))

        report("both brokers up", seed=2)
        with second.frozen():
            report("one frozen", seed=3)


if __name__ == "__main__":
    main()
