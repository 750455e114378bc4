"""The commonest forms of value, recognised many at a time. `recognise` says the same, slowly."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from trueward.streams.personal.names import Kind
from trueward.streams.personal.values import HIDDEN, TIME_OR_UUID


class Form(NamedTuple):
    hints: set[Kind | None]
    """The hints of the fields in which this form can be trusted."""
    matches: Callable[[str], object]
    masks: Callable[[list[str]], list[str]] | None
    """Masks many values, given in lower case. None if values of this form are not personal."""


def _form(
    hints: set[Kind | None], pattern: str, masks: Callable[[list[str]], list[str]] | None = None
) -> Form:
    return Form(hints, re.compile(pattern, re.ASCII).fullmatch, masks)


_OCTET = r"(?:1\d\d|2[0-4]\d|25[0-5]|[1-9]?\d)"
# It has a digit, starts like no IBAN, national id or magnetic track, and has no long number.
# Nor is it a number in another notation, or a sum of money.
_IDENTIFIER = (
    r"(?!whsec)(?:[a-z]{3,8}_|[a-z]{1,2}_(?=\w{12}))?(?=[A-Za-z]*\d)"
    r"(?![A-Za-z]{2}\d\d\w{5}|[A-Z]{6}\d\d[A-Z]|\d{12}|\d+(?:[eE]\d+|USD|EUR|GBP)$)"
    r"[A-Za-z\d]+(?<!\d{13})"
)
_UNHINTED = {None, Kind.SERIAL, Kind.CARD, Kind.POSTCODE}
_FORMS = (
    _form(_UNHINTED, f"{TIME_OR_UUID}|{_IDENTIFIER}"),
    _form(
        {*_UNHINTED, Kind.TOKEN},
        r"(?!eyJ)[\w.+-]{1,64}@(?:[\w-]{1,63}\.){1,8}[A-Za-z]{2,24}",
        lambda texts: [text[0] + HIDDEN + text[text.index("@") :] for text in texts],
    ),
    _form(
        {*_UNHINTED, Kind.IP},
        rf"(?:{_OCTET}\.){{3}}{_OCTET}",
        lambda texts: [text.rsplit(".", 2)[0] + ".*.*" for text in texts],
    ),
    _form(
        {Kind.CARD}, r"\d{16}", lambda texts: [text[:6] + "******" + text[12:] for text in texts]
    ),
    _form(
        {*_UNHINTED, Kind.PHONE},
        r"\+[1-9]\d{7,14}",
        lambda texts: [text[:3] + HIDDEN + text[-2:] for text in texts],
    ),
    _form(
        {Kind.NAME},
        r"(?!Bearer |Basic )[A-Za-z]+(?: [A-Za-z]+)+",
        lambda texts: [text[0].upper() + HIDDEN for text in texts],
    ),
    _form(
        {Kind.ADDRESS},
        r"\d{1,5} [A-Za-z]{4,}(?: [A-Za-z]+)*",
        lambda texts: [HIDDEN] * len(texts),
    ),
)
_SAMPLE = 8
_SHORT = 8


def are_short_words(values: list[Any], hint: Kind | None) -> bool:
    """Whether all are a few letters and digits, too few to be personal, as most ids are."""
    try:
        joined = "".join(values)
    except TypeError:
        return False
    is_plain = hint in _UNHINTED and joined.isascii() and joined.isalnum()
    return is_plain and max(map(len, values)) <= _SHORT


def of_one_form(texts: list[str], hint: Kind | None) -> tuple[list[str], Form | None]:
    """The form that is common among the first few texts, after all the texts that have it."""
    for form in _FORMS if texts else ():
        if hint in form.hints and 2 * sum(map(bool, map(form.matches, texts[:_SAMPLE]))) >= _SAMPLE:
            return list(filter(form.matches, texts)), form
    return [], None
