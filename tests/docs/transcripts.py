"""Reads the terminal sessions that the manual shows, and compares them with real output."""

import math
import re

NUMBER = r"-?\d+(?:,\d{3}(?![\d.]))*(?:\.\d+)?(?:e-?\d+)?"
RELATIVE, ABSOLUTE = 0.1, 0.03


def scripts(page):
    """By file name: each Python block whose first line is a comment that names it."""
    return dict(re.findall(r"```python\n# (\w+\.py)\n(.*?)```", page, re.S))


def commands(page):
    """Each `$ command` of the console blocks, with the output shown under it.

    A command goes on over lines that are indented by four spaces or more.
    """
    session = "".join(re.findall(r"```console\n(.*?)```", page, re.S))
    return re.findall(r"^\$ (.*(?:\n {4}.*)*)\n((?:(?!\$ ).*\n)*)", session, re.M)


def agrees(shown, printed):
    """Words must be equal and numbers close. Spacing is free, and `...` stands for any text."""
    pattern, expected = "", []
    for token in re.findall(rf"\.\.\.|[A-Za-z][\w]*(?:-\d+)?|{NUMBER}|\S", shown):
        if token == "...":
            pattern += ".*?"
        elif re.fullmatch(NUMBER, token):
            pattern += rf"\s*((?>{NUMBER}))"
            expected.append(token)
        else:
            pattern += rf"\s*{re.escape(token)}"
    found = re.fullmatch(pattern, printed.strip(), re.S)
    return bool(found) and all(map(_close, expected, found.groups()))


def _close(*numbers):
    first, second = (float(number.replace(",", "")) for number in numbers)
    return math.isclose(first, second, rel_tol=RELATIVE, abs_tol=ABSOLUTE)
