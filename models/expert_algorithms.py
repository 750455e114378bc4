"""The names of the experts' algorithms, apart so that the command line starts without Numba."""

from typing import Literal

Algorithm = Literal[
    "backward-heat", "independent", "multiplicative", "multiplicative-fixed", "pair", "pair-fixed"
]
