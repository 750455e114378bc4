"""Made-up events in the shapes of Stripe, Adyen and Debezium, and the manual's settings for them.

Each maker takes a payment and gives what its provider sends: first for the payment, then later
about it, then to report fraud.
"""

import re
import tomllib
from datetime import UTC, datetime
from pathlib import Path

MANUAL = (Path(__file__).parents[1] / "docs/guides/event-streams.md").read_text()
WEEK = 7 * 86400


def recipe(name):
    return re.search(rf"## {name.split()[0]}\n\n```toml\n(.*?)```", MANUAL, re.DOTALL)[1]


def fraud_settings(name):
    return tomllib.loads(recipe(name))["fraud"]


def stripe(id_, time, cents, card):
    def event(type_, created, /, **fields):
        data = {"object": fields}
        return {"id": f"evt_{type_}{id_}", "object": "event", "type": type_} | {
            "created": created,
            "data": data,
        }

    charge = {
        "id": id_,
        "object": "charge",
        "amount": cents,
        "currency": "eur",
        "created": time,
        "customer": None,
        "disputed": False,
        "billing_details": {"email": f"{card}@example.com", "address": {"country": "NZ"}},
        "payment_method_details": {"type": "card", "card": {"fingerprint": card, "last4": "0042"}},
    }
    dispute = {"id": f"dp_{id_}", "object": "dispute", "charge": id_, "amount": cents}
    later = [
        event("charge.updated", time + 5, **charge | {"description": "gift", "disputed": True}),
        event("charge.refund.updated", time + 6, id=f"re_{id_}", object="refund", charge=id_),
        event("payment_intent.succeeded", time, id=f"pi_{id_}", amount=cents, created=time),
        event("customer.created", time + 7, id=f"cus_{id_}", object="customer"),
    ]
    disputed = event("charge.dispute.created", time + WEEK, created=time + WEEK, **dispute)
    return event("charge.succeeded", time, **charge), later, disputed


def adyen(id_, time, cents, card):
    def item(code, at, **fields):
        return {
            "NotificationRequestItem": {
                "eventCode": code,
                "eventDate": datetime.fromtimestamp(at, UTC).isoformat(),
                "amount": {"currency": "EUR", "value": cents},
                "merchantAccountCode": "Shop",
                "merchantReference": f"order {id_}",
                "success": "true",
                **fields,
            }
        }

    def notification(*items):
        return {"live": "false", "notificationItems": list(items)}

    paid = item("AUTHORISATION", time, pspReference=id_, additionalData={"alias": card})
    capture = item("CAPTURE", time + 5, pspReference=f"C{id_}", originalReference=id_)
    chargeback = item("CHARGEBACK", time + WEEK, pspReference=f"D{id_}", originalReference=id_)
    return notification(paid), [notification(capture, paid)], notification(chargeback)


def debezium(id_, time, cents, card, wrap=lambda record: record):
    def change(op, at, before, after):
        source = {"connector": "postgresql", "table": "payments", "ts_ms": at * 1000}
        return wrap({"before": before, "after": after, "source": source, "op": op})

    row = {"payment_id": id_, "created_at": time * 10**6, "amount": str(cents), "card": card}
    row |= {"status": "new", "is_fraud": None}
    settled = row | {"status": "settled"}
    later = [change("u", time + 5, row, settled), change("d", time + 6, settled, None), wrap(None)]
    reported = change("u", time + WEEK, settled, settled | {"is_fraud": True})
    return change("c" if cents % 2 else "r", time, None, row), later, reported


def debezium_with_schema(*payment):
    schema = {"type": "struct", "fields": [{"field": "op", "type": "string"}]}
    return debezium(*payment, wrap=lambda record: {"schema": schema, "payload": record})


PROVIDERS = {
    "Stripe": stripe,
    "Adyen": adyen,
    "Debezium": debezium,
    "Debezium with schema": debezium_with_schema,
}


def stream(name, count, start):
    """A payment every two hours, of which each fifth is a large fraud, and the frauds' ids."""
    events, frauds = [], []
    for i in range(count):
        is_fraud = i % 5 == 0
        cents = 1000 + 37 * (i % 23) + 90_000 * is_fraud
        paid, later, reported = PROVIDERS[name](f"p{i}", int(start) + 7200 * i, cents, f"fp{i}x")
        events += [paid, *later, *[reported] * is_fraud]
        frauds += [f"p{i}"] * is_fraud
    return events, frauds
