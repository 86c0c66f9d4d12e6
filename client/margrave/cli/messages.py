"""Puts the server's messages in the terms of the command line: options, and lines of the file."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from margrave.errors import MargraveError

# Quoted text is the user's own, so each pattern steps over it.
_QUOTED = r"""(?<!\w)(?:'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*")"""
_SETTING = re.compile(
    rf"""{_QUOTED}|`?\b(?P<name>categorical|ignore|class_weight|priors|probability|tune|scale
    |missing|kernel|gamma|sigmas?|tol|C|best_hyperplane|allow_cleartext_token|folds|timeout|tls
    |ca|cert|key|token|numeric)(?:=(?P<value>'\w+'|"\w+"|\w+(?:\.\w+)?)`?|`)""",
    re.VERBOSE,
)
_ROWS = re.compile(rf"{_QUOTED}|\brows? (?P<rows>\d+(?:(?:, | and )\d+(?![\d,]* more))*)")


def explain(message: str) -> str:
    """`scale=False` becomes --no-scale, `categorical` becomes --categorical, and so on."""

    def as_option(match: re.Match[str]) -> str:
        if not match["name"]:
            return match[0]
        option, value = match["name"].replace("_", "-"), match["value"]
        if value == "False":
            return f"--no-{option}"
        return f"--{option}" if value in (None, "True") else f"--{option} " + value.strip("'\"")

    return _SETTING.sub(as_option, message)


@contextmanager
def located(unit: str, line_of: Callable[[int], int]) -> Iterator[None]:
    """Rewrites the rows of an error, which count from zero, as places in the file."""
    try:
        yield
    except MargraveError as error:
        at_fault = set(error.rows)

        def as_lines(match: re.Match[str]) -> str:
            if not match["rows"] or int(re.split(r"\D", match["rows"])[0]) not in at_fault:
                return match[0]
            lines = re.sub(r"\d+", lambda row: str(line_of(int(row[0]))), match["rows"])
            return f"{unit}{'s' * (not lines.isdecimal())} {lines}"

        error.args = (_ROWS.sub(as_lines, str(error)),)
        raise
