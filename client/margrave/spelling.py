"""What does not matter in a name or a category, and how numbers and missing values are written."""

import re
import unicodedata

# As `fold` leaves them.
GAP_TEXTS = frozenset(
    {"", "-", "--", "–", "—", ".", "?", "\\n", "missing", "nil", "none", "null", "(null)"}
    | {"na", "n/a", "n.a.", "#na", "#n/a", "<na>", "nan", "-nan", "nat"}
    | {"#div/0!", "#value!", "#ref!", "#num!", "#name?", "#null!"}
)
_LIKE_THOUSANDS = re.compile(r"-?[1-9][0-9]{0,2}\.[0-9]{3}")


def without_mark(number: str) -> str:
    """2125e-3 for the number 2.125, which a column with decimal commas would read as thousands."""
    return f"{number.replace('.', '')}e-3" if _LIKE_THOUSANDS.fullmatch(number) else number


def fold(text: str) -> str:
    """Without regard to letter case, Unicode form, or spaces around and repeated within."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).replace("\ufeff", "")
    return " ".join(text.casefold().split())


def name_key(name: str) -> str:
    """The same for `bill_length_mm` and `Bill Length (mm)`, but not for `x1_2` and `x12`."""
    words = re.sub(r"[\s_.()\[\]-]+", " ", fold(name))
    return re.sub(r"(?<!\d) | (?!\d)", "", words) or name
