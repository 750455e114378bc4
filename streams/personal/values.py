"""Personal values and secrets, alone or inside text, each with its normal and its masked form.

A value is judged by itself and its field's name, never by the values before it, so that all
workers agree.
"""

import re
from base64 import b64decode
from collections.abc import Callable
from ipaddress import IPv6Address
from typing import NamedTuple

from trueward.streams.events import read_text
from trueward.streams.personal.names import Kind, hint_of

HIDDEN = "***"


class Found(NamedTuple):
    kind: Kind | None
    """None if only the settings say that it is personal."""
    normal: str
    """The one spelling that stands for all: `evil@x.com` for `Evil@X.com`."""
    masked: str
    """What may be shown: `e***@x.com`."""


_SECRET = Found(Kind.SECRET, HIDDEN, HIDDEN)

# One in ten numbers passes Luhn's check, so a card must also have a network's prefix and length.
# That rules out every epoch time, in any unit.
_NETWORKS = re.compile(
    r"4\d{12}(\d{3}){0,2}|(5[0-8]|2[2-7])\d{14}|3[47]\d{13}|3[0689]\d{12}(\d\d)?|(35|6\d)\d{14}"
    r"|6[2-7]\d{17}"
)
_DOUBLED = str.maketrans("0123456789", "0246813579")
_COUNTRIES_BY_IBAN_LENGTH = {
    15: "NO",
    16: "BE",
    18: "DK|FI|FO|GL|NL|SD",
    19: "MK|SI",
    20: "AT|BA|EE|KZ|LT|LU|XK",
    21: "CH|HR|LI|LV",
    22: "BG|BH|CR|DE|GB|GE|IE|ME|RS|VA",
    23: "AE|GI|IL|IQ|TL",
    24: "AD|CZ|ES|MD|PK|RO|SA|SE|SK|TN|VG",
    25: "LY|PT|ST",
    26: "IS|TR",
    27: "FR|GR|IT|MC|MR|SM",
    28: "AL|AZ|BY|CY|DO|GT|HU|LB|PL|SV",
    29: "BR|EG|PS|QA|UA",
    30: "JO|KW|MU",
    31: "MT|SC",
    32: "LC",
    33: "RU",
}
_IBANS = "|".join(
    rf"(?i:{countries})\d\d(?:[ -]?[A-Za-z0-9]){{{length - 4}}}"
    for length, countries in _COUNTRIES_BY_IBAN_LENGTH.items()
)
_SEPARATORS = str.maketrans("", "", " -.()/")
_OCTET = r"(?:25[0-5]|2[0-4]\d|[01]?\d?\d)"
_SPACE = r" {1,3}| ?- ?"
_PATTERNS = {
    "secret": r"%?B\d{12,19}\^[^?]{0,80}\??|;?\d{12,19}[=D]\d{7,24}\??"  # A card's tracks.
    r"|(?:[a-z]{2,6}_\w{1,64}_secret|[sr]k_(?:live|test)|whsec)_\w+|eyJ[\w-]{8,}\.[\w.-]+"
    r"|Bearer [\w.~+/=-]{8,}|-----BEGIN [A-Z ]{0,20}PRIVATE KEY[\s\S]*",
    "basic": r"Basic (?:[A-Za-z0-9+/]{4})+(?:[A-Za-z0-9+/]{2,3}={0,2})?",
    "email": r"[\w.%+'-]{1,64}(?:@|%40)(?:[\w-]{1,63}\.){1,8}[^\W\d_]{2,24}",
    "iban": rf"(?=[A-Za-z]{{2}}[0-9]{{2}})(?:{_IBANS})",
    "card": rf"\d{{13,19}}|\d{{4}}(?:(?:{_SPACE}|\.)\d{{4}}){{3}}(?:[ -]\d{{3}}(?![\d/]))?"
    rf"|\d{{4}}(?:{_SPACE})\d{{6}}(?:{_SPACE})\d{{4,5}}",
    "ip": rf"(?:{_OCTET}\.){{3}}{_OCTET}",
    "ip6": r"(?:[\dA-Fa-f]{0,4}:){2,7}(?:[\d.]{7,15}|[\dA-Fa-f]{0,4})",
    # Those of the USA, Brazil, India, the UK and Italy.
    "national_id": r"\d{3}-\d\d-\d{4}|\d{3}\.\d{3}\.\d{3}-\d\d|[2-9]\d{3} \d{4} \d{4}"
    r"|[A-Z]{2} ?\d\d ?\d\d ?\d\d ?[A-D]|[A-Z]{6}\d\d[A-Z]\d\d[A-Z]\d{3}[A-Z]",
    "phone": r"(?:\+|00(?=\d{1,3} ))[1-9](?:[ ()-]{0,2}\d){7,14}|\+\d{1,3}(?:\.\d{1,4}){3,5}"
    r"|(?:1[ -])?(?:\(\d{3}\) ?|[2-9]\d\d[ .-])\d{3}[ .-]\d{4}"
    r"|\(?0[1-9]\d{0,3}\)?[ -]\d{3,4}[ -]?\d{3,4}|0[1-9](?:[ .]\d\d){4}",
}
_ANY = "|".join(f"(?P<{name}>{pattern})" for name, pattern in _PATTERNS.items())
TIME_OR_UUID = r"\d{4}-\d\d-\d\d(?:[T ]\d\d:[\d:.+Z-]+)?|[\da-f]{8}(?:-[\da-f]{4}){3}-[\da-f]{12}"
_WHOLE = re.compile(f"{_ANY}|(?P<plain>{TIME_OR_UUID})").fullmatch
_CARD_AFTER_A_WORD = r"(?<=[A-Za-z]{2})(?=\d{13}|\d{4}[ -]\d{4})"
_INSIDE = re.compile(rf"(?:(?<![^\W_])|{_CARD_AFTER_A_WORD})(?<!\d\.)(?:{_ANY})(?![^\W_]|\.\d)")
# After a card number. The last part spares the start of another card, a phone number or an IP.
_EXPIRY_AND_CVC = re.compile(
    r"(?i)(?:[\s|,;:/-]{1,3}(?:exp[a-z]{0,7}\W{0,3})?"
    r"(?:(?:0?[1-9]|1[0-2])[ |,;:/-]{0,3}(?:20)?\d\d|\d{3,4})\b){1,2}"
    r"(?![.@-]\w|(?: \d{3})? \d{4})"
).match
_LABELLED_SECRET = re.compile(
    # A label starts a word, or ends one as in cardCvc.
    r"(?i)(?=[acopstv])(?:(?<![a-z])|(?-i:(?<=[a-z])(?=[A-Z][A-Za-z]{1,15}2?\W))|(?=cv[cv]2?\W))"
    r"((?:cv[cvn]2?|ca?v2|csc|pin|otp|(?:security|verification|cv[cv]).?code)"
    r"""(?: is|[\s:=#"'>\\]){0,8}(?=\d{3})"""
    r"|(?:pass(?:word|wd|code|phrase)|pwd?|secret|(?:secret|security).?answer|token|api.?key)"
    r"""\\?["']?(?: is | ?[:=] ?|>))"""
    r"""(?:(?<=>)[^<]+(?=</)|\\?"[^"]*"|(?!<)[^\s&,;]+|(?<!>)<[^\s&,;]*)"""
)
_WORTH_A_SEARCH = re.compile(r"[\d@:=_>]| is |Bearer|Basic |eyJ|KEY").search
_SMALL_NUMBER = re.compile(r"[+-]?(?:[1-9]\d{0,3}|0)(?:\.\d*)?(?:[eE]-\d+)?").fullmatch
_FLAGS = {"true", "false", "-1", "0", "1", HIDDEN}
_KEY_OR_VALUE = re.compile(r'("(id|label)"\s*:\s*"?[\w.-]*)|("[A-Za-z_][\w.]{0,63}"\s*:)|\w')


def kind_of(field: str, value: object) -> Kind | None:
    """The kind of a personal value or a secret. None for any other value."""
    text = read_text(field, value)
    found = recognise(text, hint_of(field)) if text else None
    return found.kind if found else None


def recognise(text: str, hint: Kind | None = None) -> Found | None:
    """What is personal or secret in a text, if anything.

    `hint` is what its field's name suggests.
    """
    if hint is Kind.SECRET or (hint is Kind.SECRET_DIGITS and any(map(str.isdigit, text))):
        return None if text.lower() in _FLAGS else _SECRET
    if whole := _WHOLE(text):
        if found := _found(whole, hint, alone=True):
            return found
        if whole.lastgroup == "plain":
            return _by_hint(text, hint) if hint else None
    if hint and (found := _by_hint(text, hint)):
        return found
    if text.isalnum() and (hint is Kind.SERIAL or not _may_end_in_a_card(text)):
        return None
    if hint is Kind.VERSION or not _WORTH_A_SEARCH(text):
        return None
    if (masked := redacted(text)) == text:
        return None
    # Beside its masked form, even a keyed hash should not cover a secret.
    return Found(Kind.TEXT, _replaced(text, secrets_only=True), masked)


def redacted(text: str) -> str:
    """The text with each personal value in its masked form, and with no secret."""
    return _replaced(text, secrets_only=False)


def blanked(body: bytes) -> bytes:
    """What may be shown of bytes that could not be read: their punctuation and their fields' names.

    With the structure in doubt, nothing tells a CVC or a surname from any other value.
    """
    is_flat = body.count(b"{") == 1

    def shown(match: re.Match[str]) -> str:
        if match[1] and not is_flat:
            return f'"{match[2]}": {HIDDEN}'
        return redacted(match[0]) if match.lastindex else "*"

    return _KEY_OR_VALUE.sub(shown, body.decode(errors="replace")).encode()


def _may_end_in_a_card(word: str) -> bool:
    return len(word) >= 15 and word[0].isalpha() and word[-13:].isdigit()


def _replaced(text: str, *, secrets_only: bool) -> str:
    text, shown, done, start = _LABELLED_SECRET.sub(rf"\1{HIDDEN}", text), "", 0, 0
    while match := _INSIDE.search(text, start):
        found = _found(match, None, alone=False)
        # A card number may begin in the middle of digits that were none.
        start = match.end() if found else match.start() + 1
        if found and (found is _SECRET or not secrets_only):
            shown, done = shown + text[done : match.start()] + found.masked, match.end()
        if found and found.kind is Kind.CARD and (rest := _EXPIRY_AND_CVC(text, start)):
            shown += f"{text[done:start]} {HIDDEN}"
            start = done = rest.end()
    return shown + text[done:]


def _found(match: re.Match[str], hint: Kind | None, *, alone: bool) -> Found | None:
    text, pattern = match[0], match.lastgroup
    if pattern == "card":
        digits = text.translate(_SEPARATORS)
        if digits == text and hint is Kind.SERIAL:
            return None
        # What follows a card number in text may be its CVC.
        numbers = (_without_cvc(text),) if alone or digits == text else (digits[:16], digits)
        is_spaced = alone and " " in text
        return next((_card(n) for n in numbers if is_spaced or _is_card(n)), None)
    if pattern == "ip":
        before = match.string[max(match.start() - 2, 0) : match.start()]
        is_version = hint is Kind.VERSION or (before[-1:] == "/" and before[0].isalpha())
        return None if is_version else _ip(text)  # As in Chrome/120.0.0.0.
    return _READERS[str(pattern)](text)


def _by_hint(text: str, hint: Kind) -> Found | None:
    """Take a value as personal because of its field's name, if it could be what that name says."""
    if hint is Kind.BIRTH_DATE_PART:
        return Found(Kind.BIRTH_DATE, text, HIDDEN) if text.isalnum() else None
    if hint not in _BY_NAME or _SMALL_NUMBER(text) or text.lower() in _FLAGS:
        return None
    bare = text.translate(_SEPARATORS)
    digits = sum(map(str.isdigit, bare))
    if hint is Kind.CARD:
        return _card(_without_cvc(text)) if bare.isdigit() and 12 <= digits <= 19 else None
    if hint is Kind.PHONE:
        return _phone(text) if digits >= 7 else None
    if hint is Kind.NATIONAL_ID or hint is Kind.ACCOUNT:
        return Found(hint, bare.upper(), HIDDEN) if digits >= 5 else None
    if hint is Kind.BIRTH_DATE or hint is Kind.IP:
        return Found(hint, text, HIDDEN) if digits >= 6 else None
    if hint is Kind.TOKEN:
        is_word = text.isalpha() and (text.islower() or len(text) < 8)  # Such as "verified".
        return None if is_word else Found(hint, text, HIDDEN)
    if digits == len(bare):
        return None
    # An address of one word may be a wallet's, whose case matters.
    words = text.split()
    normal = " ".join(words).casefold() if hint is Kind.NAME or len(words) > 1 else text
    return Found(hint, normal, normal[0].upper() + HIDDEN if hint is Kind.NAME else HIDDEN)


def _is_card(digits: str) -> bool:
    if not _NETWORKS.fullmatch(digits):
        return False
    weighted = digits[-1::-2] + digits[-2::-2].translate(_DOUBLED)
    return (sum(weighted.encode()) - ord("0") * len(digits)) % 10 == 0


def _without_cvc(text: str) -> str:
    """A card's digits. A last group of three is a CVC if the number is valid only without it."""
    digits = text.translate(_SEPARATORS)
    has_cvc = not text[-4].isdigit() and _is_card(digits[:-3]) and not _is_card(digits)
    return digits[:-3] if has_cvc else digits


def _basic(text: str) -> Found | None:
    """Recognise HTTP's `Basic user:password` in Base64, but not "Basic Membership"."""
    decoded = b64decode(text.removeprefix("Basic ") + "==").decode(errors="surrogateescape")
    return _SECRET if ":" in decoded and decoded.isprintable() else None


def _card(digits: str) -> Found:
    first = digits[:6] if len(digits) >= 15 else ""
    return Found(Kind.CARD, digits, first + digits[-4:].rjust(len(digits) - len(first), "*"))


def _iban(text: str) -> Found | None:
    """Recognise an IBAN. With a wrong checksum it must be in capitals, unlike an id in hex."""
    bare = text.translate(_SEPARATORS).upper()
    number = "".join(str(int(character, 36)) for character in bare[4:] + bare[:4])
    is_iban = int(number) % 97 == 1 or text.isupper()
    return Found(Kind.IBAN, bare, bare[:2] + HIDDEN + bare[-4:]) if is_iban else None


def _email(text: str) -> Found:
    normal = text.lower() if "@" in text else text.lower().replace("%40", "@")
    return Found(Kind.EMAIL, normal, normal[0] + HIDDEN + normal[normal.index("@") :])


def _phone(text: str) -> Found:
    """Normalise a phone number, in international form if it shows its country."""
    bare = text.replace("(0)", "").translate(_SEPARATORS)
    if bare.startswith("00"):
        bare = "+" + bare[2:]
    elif len(bare) > 10 and bare[0] not in "+0":
        bare = "+" + bare
    return Found(Kind.PHONE, bare, (bare[:3] if bare[0] == "+" else "") + HIDDEN + bare[-2:])


def _ip(text: str) -> Found:
    if text[0] == "0" or ".0" in text:
        text = ".".join(str(int(octet)) for octet in text.split("."))
    return Found(Kind.IP, text, text.rsplit(".", 2)[0] + ".*.*")


def _ip6(text: str) -> Found | None:
    if "::" not in text and text.count(":") < 6:  # Most often a time of day.
        return None
    try:
        address = IPv6Address(text)
    except ValueError:
        return None
    if address.ipv4_mapped:
        return _ip(str(address.ipv4_mapped))
    masked = ":".join(address.exploded.split(":")[:2]) + ":*"
    return Found(Kind.IP, address.compressed, masked) if text.strip(":") else None


_READERS: dict[str, Callable[[str], Found | None]] = {
    "secret": lambda _: _SECRET,
    "basic": _basic,
    "email": _email,
    "iban": _iban,
    "ip6": _ip6,
    "national_id": lambda text: Found(Kind.NATIONAL_ID, text.translate(_SEPARATORS), HIDDEN),
    "phone": _phone,
    "plain": lambda _: None,
}
_BY_NAME = {
    *(Kind.CARD, Kind.PHONE, Kind.IP, Kind.NATIONAL_ID, Kind.ACCOUNT),
    *(Kind.NAME, Kind.ADDRESS, Kind.BIRTH_DATE, Kind.TOKEN),
}
