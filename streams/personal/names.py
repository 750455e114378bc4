"""What a field's name suggests about its values.

A name counts by its last words, so `billing.phone` suggests a phone number and `phone_country`
or `cvc_check` nothing.
"""

import re
from enum import StrEnum
from functools import lru_cache


class Kind(StrEnum):
    EMAIL = "email"
    CARD = "card"
    IBAN = "iban"
    PHONE = "phone"
    IP = "ip"
    NATIONAL_ID = "national id"
    ACCOUNT = "account"
    NAME = "name"
    ADDRESS = "address"
    BIRTH_DATE = "birth date"
    TOKEN = "token"
    """A value that stands for a person or a card, and whose case matters."""
    TEXT = "text"
    """Free text with a personal value or a secret in it."""
    SECRET = "secret"

    # Only a name is of these kinds.
    SECRET_DIGITS = "secret digits"
    """A CVC or PIN. Such a field may hold the result of a check instead, as in `"cvv": "M"`."""
    BIRTH_DATE_PART = "birth date part"
    """A day, month or year of birth, which is personal however small a number it is."""
    POSTCODE = "postcode"
    SERIAL = "serial"
    """An id, time or sum, whose digits may pass for a card number by chance."""
    VERSION = "version"
    """A version, in which `1.2.3.4` is no IP address."""


_THINGS = (
    "product|item|sku|merchant|store|shop|brand|bank|issuer|acquirer|company|business|city|country"
    "|state|region|file|host|domain|os|browser|app|device|model|plan|category|event|table"
    "|field|type|method|network|scheme|currency|channel|campaign|service|rule|carrier|provider"
)
# The first to match counts. A space stands for a break between words, which may be left out.
_ENDINGS: tuple[tuple[Kind | None, str], ...] = (
    (None, "(has|is|n|num|count|failed|since) (password|pin|otp|cvc|cvv|secret)"),
    (Kind.POSTCODE, "zip( code)?|post(al)? code|(address|billing|shipping) pin( code)?"),
    (
        Kind.SECRET_DIGITS,
        "(card )?(cvc|cvv|cvn|cvd|csc|pin|otp)( code)?|(security|verification) code"
        "|card (verification|code|cid)",
    ),
    (
        Kind.SECRET,
        "pass (word|wd|phrase|code)( hash| confirm(ation)?)?|pwd?|(client )?secret( key)?|pin block"
        "|(api|private|access) key|(access|refresh|auth|bearer|session|id|csrf|api|reset) token"
        "|track (data|equivalent)|mag stripe( data)?|cryptogram|cavv|hmac( signature)?"
        "|(security|secret) answer|encrypted (security code|card number)"
        "|(headers?|http|proxy) authorization",
    ),
    (Kind.CARD, "(credit |debit )?card( number| num| no)?|cc( number| num)?|pan"),
    (Kind.PHONE, "(tele|cell |mobile )?phone( number)?|mobile|tel|cell|fax|msisdn"),
    (Kind.IP, "ip( address| addr)?"),
    (
        Kind.NATIONAL_ID,
        "ssn|social security|(national|tax|personal|government) id|national insurance|nino|passport"
        "|driv(ers?|ing) licen[cs]e|cpf|dni|bsn|aadhaar|(id|document) number",
    ),
    (Kind.ACCOUNT, "iban|bank account|(account|acct) (number|num|no)"),
    (Kind.BIRTH_DATE_PART, "(dob|birth date|date of birth) (day|month|year)"),
    (Kind.BIRTH_DATE, "dob|birth (date|day)|date of birth"),
    (Kind.TOKEN, "token|cookie|e mail( address)?|(mac|wallet) address"),
    (None, f"({_THINGS})s? name"),
    (
        Kind.NAME,
        "(first|last|middle|full|given|family|sur|fore|nick|user|holder|customer|f|l)? name"
        "|name (first|last|middle|full|given|family|on (card|account))|(card|account) holder"
        "|^(first|last)",
    ),
    (Kind.ADDRESS, "street( address)?|address( line)?|addr|^line|(billing|shipping) line"),
    (Kind.VERSION, "version|build"),
    (None, "(card|cc|account|customer|user|payer|payment|source) (id|reference|ref)"),
    (
        Kind.SERIAL,
        "id|psp reference|order|invoice|tracking|transaction|txn|sequence|seq|lsn|offset|sku|ean"
        "|gtin|barcode|imei|time|timestamp|ts|at|date|epoch|ms|us|ns|amount|balance|total",
    ),
)
_PATTERNS = [
    (kind, re.compile(rf"\b({ending.replace(' ', ' ?')})(e?s)?( (number|num|no|value))?$"))
    for kind, ending in _ENDINGS
]
_WORD = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+")
_SUMMARY = re.compile(r"\.(sum|max)$")  # Of a list, and as telling as its items.
_CV2 = re.compile(r"(?i)(ca?)(v)2(?!\d)")  # Without its digit, a coefficient of variation.


@lru_cache(maxsize=4096)
def hint_of(field: str) -> Kind | None:
    words = " ".join(_WORD.findall(_CV2.sub(r"\1\2\2", _SUMMARY.sub("", field)))).lower()
    return next((kind for kind, pattern in _PATTERNS if pattern.search(words)), None)
