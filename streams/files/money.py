"""Sums of money as statements write them. The currencies are those of Unicode's CLDR."""

from contextlib import suppress
from functools import cache

import pyarrow as pa
import pyarrow.compute as pc
from babel import Locale, UnknownLocaleError
from babel.core import get_global
from babel.numbers import get_currency_precision, get_territory_currencies, is_currency

_GAP = r"[ \x{a0}\x{202f}]"
_OPEN = r"^['(+\x{2212}-]*"
# Latin, Cyrillic and Arabic. Arrow compiles a pattern at each call, and \pL makes that slow.
_LETTERS = r"A-Za-z\x{c0}-\x{2ff}\x{400}-\x{6ff}"
_REST = rf"[^{_LETTERS}:]*"
_NAME = rf"[{_LETTERS}]{{2,4}}"
# `R5` and `CAD12` are more often codes than sums, so a word needs a gap or cents to go with it.
LIKE_MONEY = (
    rf"{_OPEN}({_NAME}[./]?({_GAP}{_REST}\d{_REST}|-?\d{_REST}[.,]\d\d\)?)"
    rf"|[A-Z]{{0,3}}\p{{Sc}}{_REST}\d{_REST}([A-Z]{{3}})?"
    rf"|\d{_REST}({_NAME}\.?|[A-Z]{{1,3}}\p{{Sc}})\)?)( ?(?i:CR|DR))?$"
)
_SIGN = r"[A-Z]{0,3}\p{Sc}"
_WORD = r"\pL+[./]?"
_BEFORE_WORDS = (
    (r"^'", ""),  # which stops a spreadsheet from taking -5 for a formula
    (r"\x{2212}", "-"),
    (_GAP, " "),
    (r"(\d[.,])--?( |$)", r"\100\2"),  # `5,-` is five with no cents
    (r"^-?(.*(?:[\d\p{Sc}]| ))(?i:CR)$", r"-\1"),  # a credit to the card, so a refund
    (r"([\d\p{Sc}]| )(?i:DR)$", r"\1"),
    (rf"^([-+(]?) ?{_SIGN} ?| ?{_SIGN}([-)]?) ?$| $", r"\1\2"),
)
_NOT_CURRENCIES = ("e", "E", "K", "M", "B")  # Far more often an exponent, thousands or millions.
_NEGATIVE = r"^\((.*)\)$|^(.*)-$"


def undecorated(cells: pa.Array) -> pa.Array:
    """Without currencies, and with any other way to write a negative as a leading minus."""
    if not pc.any(pc.match_substring_regex(cells, r"[\x{2212}\p{Sc}\pL)]|^'|-$")).as_py():
        return cells
    for pattern, replacement in _BEFORE_WORDS:
        cells = pc.replace_substring_regex(cells, pattern, replacement)
    words = _found(cells, rf"^[-+(]?(?P<first>{_WORD})[ \d(+-]|[\d)-] ?(?P<last>{_WORD})\)?$")
    if known := list(filter(_is_currency, words.unique().drop_null().to_pylist())):
        bare = pc.replace_substring_regex(cells, rf" ?{_WORD} ?", "", max_replacements=1)
        cells = pc.if_else(pc.is_in(words, pa.array(known)), bare, cells)
    return pc.replace_substring_regex(cells, _NEGATIVE, r"-\1\2")


def currencies(cells: pa.Array) -> pa.Array:
    """The code of each cell's currency, or null if it shows none, or a sign that several share."""
    code = r"^\PL*(?P<first>[A-Z]{3})[ \d\x{a0}-]|\PL(?P<last>[A-Z]{3})\)?$"
    codes = _found(pc.ascii_upper(cells), code)
    shown = pc.coalesce(codes, _found(cells, rf"^\PL*?(?P<first>{_SIGN})|\d ?(?P<last>{_SIGN})"))
    encoded = shown.dictionary_encode()
    names = [n if is_currency(n) else _codes().get(n) for n in encoded.dictionary.to_pylist()]
    return pa.array(names, pa.string()).take(encoded.indices)


def has_thousandths(cells: pa.Array) -> bool:
    """Whether they show a currency that is written with three decimals, as dinars are."""
    return any(get_currency_precision(c) == 3 for c in set(currencies(cells).to_pylist()) if c)


def _found(cells: pa.Array, pattern: str) -> pa.Array:
    """Whichever of the pattern's two groups matched."""
    return pc.binary_join_element_wise(*pc.extract_regex(cells, pattern).flatten(), "")


def _is_currency(word: str) -> bool:
    if word in _NOT_CURRENCIES:
        return False
    return is_currency(word.upper()) or word.rstrip(".") in _local_symbols()


@cache
def _codes() -> dict[str, str]:
    return {sign: code for code, sign in Locale("en").currency_symbols.items()}


@cache
def _local_symbols() -> frozenset[str]:
    """How each country writes its own currency, such as kr, zł or Rp."""
    symbols = set()
    for territory in get_global("territory_currencies"):
        with suppress(UnknownLocaleError, ValueError):
            local = Locale.parse(f"und_{territory}").currency_symbols
            symbols |= {local.get(c, c).rstrip(".") for c in get_territory_currencies(territory)}
    return frozenset(symbols)
