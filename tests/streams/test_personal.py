import random
import uuid

import pytest

from trueward.streams.personal import Kind, blanked, hint_of, kind_of, recognise, redacted
from trueward.streams.personal.forms import of_one_form


@pytest.mark.parametrize(
    ("kind", "masked", "spellings"),
    [
        ("email", "e***@x.com", ["evil@x.com", "Evil@X.com"]),
        (
            "card",
            "411111******1111",
            [
                "4111111111111111",
                "4111 1111 1111 1111",
                "4111-1111-1111-1111",
                "4111  1111  1111  1111",
                "4111 1111 1111 1111 737",
            ],
        ),
        ("card", "378282*****0005", ["378282246310005", "3782 822463 10005"]),
        ("iban", "DE***3000", ["DE89370400440532013000", "de89 3704 0044 0532 0130 00"]),
        ("phone", "+44***58", ["+442079460958", "+44 (0)20 7946 0958", "0044 20 7946 0958"]),
        ("phone", "***23", ["(415) 555-0123", "415.555.0123", "415-555-0123"]),
        ("ip", "203.0.*.*", ["203.0.113.7", "203.000.113.007", "::ffff:203.0.113.7"]),
        ("ip", "2001:0db8:*", ["2001:db8::1", "2001:0DB8:0:0:0:0:0:1"]),
        ("national id", "***", ["078-05-1120"]),
    ],
)
def test_spellings_of_a_value_share_a_normal_form_and_a_mask(kind, masked, spellings):
    [found] = set(map(recognise, spellings))
    assert (found.kind, found.masked) == (kind, masked)
    for spelling in spellings:
        assert redacted(f"(see {spelling}), thanks") == f"(see {masked}), thanks"


@pytest.mark.parametrize(
    ("field", "value", "kind"),
    [
        ("billing_details.name", "Jo Bloggs", "name"),
        ("shopperName.firstName", "Jo", "name"),
        ("items.0.name", "hat", None),
        ("merchant_name", "Hats Ltd", None),
        ("shipping.address.line1", "1 High St", "address"),
        ("address_line1_check", "pass", None),
        ("having_IP_Address", -1, None),
        ("phone", 4155550123, "phone"),
        ("mobile", 0.1234567, None),
        ("cc_num", 213195972466578, "card"),
        ("card_number", "434505******0000", None),
        ("x7", 4111111111111111, "card"),
        ("order_id", 4111111111111111, None),
        ("app_version", "1.2.3.4", None),
        ("dob", "1967-03-10", "birth date"),
        ("card_token", "tok_aB3", "token"),
        ("email", "verified", None),
        ("CVV2", 123, "secret"),
        ("cards.cvc.max", 123, "secret"),
        ("cvv", "M", None),
        ("cvc_check", "pass", None),
        ("pin", "0000", "secret"),
        ("address.pin_code", "560001", None),
        ("user.password", "hunter", "secret"),
        ("x", "pi_3Mk_secret_fX7J", "secret"),
        ("x", ";4111111111111111=25121010000000000000?", "secret"),
        *((name, "737", "secret") for name in ("cv2", "cardCV2", "cav2", "pw", "card.cid")),
        *((name, 737, None) for name in ("amount_cv", "cid", "birth_year")),
        *((name, "Jo", "name") for name in ("fname", "lname", "name_on_account")),
        *((f"individual.dob.{part}", 1, "birth date") for part in ("day", "month", "year")),
        ("secret_answer", "Rex", "secret"),
        ("Authorization", "Basic dXNlcjpwYXNz", "secret"),
        ("headers.Authorization", "Digest abc", "secret"),
        ("authorization", "approved", None),
        ("plan", "Basic Membership", None),
        ("x", "ch_3RaPin123xYz", None),
        ("order_id", "ORD4111111111111111", None),
        ("note", "my cvv is 123", "text"),
    ],
)
def test_a_name_is_only_a_hint(field, value, kind):
    assert kind_of(field, value) == kind


def test_ids_times_and_ordinary_text_are_not_personal():
    rng = random.Random(0)
    values = ["Mozilla/5.0 Chrome/120.0.0.0 Safari/537.36", "12:30:45", "2/24/15 22:55"]
    for _ in range(2000):
        second = rng.randrange(10**9, 2 * 10**9)
        values += [second * 1000**n + rng.randrange(1000**n) for n in range(4)]
        values += [str(uuid.UUID(int=rng.getrandbits(128))), rng.randbytes(16).hex()]
        values += [f"{rng.uniform(-90, 90):+.6f},{rng.uniform(-180, 180):+.6f}"]
        values += [f"2026-03-01T12:{second % 60:02}:00.{second % 10**6}+01:00"]
    assert [value for value in values if kind_of("x", value)] == []


@pytest.mark.parametrize(
    ("text", "gone"),
    [
        ("pay DE89370400440532013000 to bob@x.com now", ["370400", "bob"]),
        ("flight BA12 card 4111 1111 1111 1111 123 ok", ["1111 1111", "123"]),
        ("ref 2026 4111 1111 1111 1111", ["1111 1111"]),
        ("https://x.com/?email=bob%40x.com&token=aB3&n=1", ["bob", "aB3"]),
        ('{"cvc": "737", "password": "two words"}', ["737", "two", "words"]),
        ('{"cardCvc":"737","securityCode":"738","userPassword":"abc"}', ["73", "abc"]),
        (r"{\"cardcvv\": \"737\", \"pw\": \"two words\"}", ["737", "two", "words"]),
        ("4111111111111111|12|29|737", ["12", "29", "737"]),
        ("4111111111111111 12/29 737", ["12", "29", "737"]),
        ("4111 1111 1111 1111, 737, exp 12/2029", ["12", "29", "737"]),
        ("4111111111111111 4242 4242 4242 4242 203.0.113.7", ["4242 4242", "113"]),
        ("<cvc>737</cvc><n>4111 1111 1111 1111</n>", ["737", "1111 1111"]),
        ("<password>two words</password>", ["two", "words"]),
        ("card4111111111111111", ["4111111111111111"]),
        ("curl -H 'Authorization: Basic YTpiY2Q='", ["YTpi"]),
        ("client_ip:203.0.113.7:443", ["113"]),
    ],
)
def test_nothing_personal_is_left_in_free_text(text, gone):
    assert not [each for each in gone if each in recognise(text, hint_of("note")).masked]


def test_the_hash_of_free_text_does_not_cover_its_secrets():
    assert recognise("bob@x.com cvc 737") == recognise("bob@x.com cvc 123")
    assert recognise("4111111111111111|12|29|737") == recognise("4111111111111111|12|29|123")


def test_the_common_forms_agree_with_the_general_rule():
    seeds = ["Evil.x+1@Mail.com", "10.0.113.7", "4111111111111111", "+442079460958", "Jo Bloggs"]
    seeds += ["12 High St", "ch_3RTqw0RMEOaIvYpU", "dev_12345", "c123", "2026-03-01T12:00:00Z"]
    seeds += ["DE89370400440532013000", "ab_DE89370400440532013000", "AB123456C", "whsec_aB3"]
    seeds += ["card4111111111111111", "Basic dXNlcjpwYXNz"]
    rng, matched = random.Random(0), set()
    for _ in range(20_000):
        text = rng.choice(seeds)
        for _ in range(rng.randrange(3)):
            at = rng.randrange(len(text) + 1)
            text = text[:at] + rng.choice(["", *"0149aeBD_.-+ @"]) + text[at + rng.randrange(2) :]
        hint = rng.choice([None, *Kind])
        _, form = of_one_form([text] * 8, hint)
        if form:
            found = recognise(text, hint)
            expected = form.masks and (text.lower(), *form.masks([text.lower()]))
            assert (found and found[1:]) == expected, (text, hint)
            matched.add(form.matches)
    assert len(matched) == 7


def test_unreadable_bytes_keep_only_their_shape():
    assert blanked(b'{"id": "t1", "who": "Jo B", "x": 12') == b'{"id": "t1", "who": "** *", "x": **'
    assert b"c7" not in blanked(b'{"customer": {"id": "c7"}')
