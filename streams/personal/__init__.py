"""Recognises personal values and secrets, by how they look and by their field's name."""

from trueward.streams.personal.names import Kind, hint_of
from trueward.streams.personal.values import HIDDEN, Found, blanked, kind_of, recognise, redacted

MASK_PREFIX = "keyed-hash:"
"""The prefix of a personal value that has been hashed."""

__all__ = [
    "HIDDEN",
    "MASK_PREFIX",
    "Found",
    "Kind",
    "blanked",
    "hint_of",
    "kind_of",
    "recognise",
    "redacted",
]
