"""Names of datasets, columns and refs: how they are stored, matched and worded in messages.

A dataset has three names. `stored` is the Iceberg catalog's, such as `sales.cafe_orders`. `shown`
is the one that it was first given, `Cafe Orders`. `given` is what a user types now,
`sales.cafe-orders`.
"""

import difflib
import json
import re
import unicodedata
from collections.abc import Callable, Iterable, Sequence

from odvs.errors import InputError, RejectedError

_MAX_NAME_LENGTH = 200
_MAX_QUOTE_LENGTH = 80


def snake_case(header: str) -> str:
    """Turn a header into a column name: `Order ID` and `orderID` both give `order_id`.

    A header without letters or digits gives the empty string.
    """
    text = unicodedata.normalize("NFC", header)
    spaced = []
    for at, letter in enumerate(text):
        before, after = text[at - 1 : at], text[at + 1 : at + 3]
        # Two small letters must follow, so that `IDs` stays one word and `HTTPStatus` is two.
        ends_acronym = before.isupper() and len(after) == 2 and all(map(str.islower, after))
        if letter.isupper() and (before.islower() or ends_acronym):
            spaced.append(" ")
        spaced.append(letter)
    return "_".join(_words("".join(spaced).lower()))


def unit_signs(header: str) -> list[str]:
    """List the signs such as `$` and `%` in a header, which its snake-case name leaves out."""
    return [sign for sign in header if sign in "%#" or unicodedata.category(sign)[0] == "S"]


def units_differ(header: str, other: str) -> bool:
    """Tell whether two headers both have unit signs, but different ones: `cost $` and `cost €`."""
    signs, others = unit_signs(header), unit_signs(other)
    return bool(signs and others) and signs != others


def table_name(dataset: str) -> str:
    """Return the name under which a new dataset is stored: `Cafe Sales` gives `cafe_sales`.

    An empty or overlong name raises InputError.
    """
    if not (name := _normalized(dataset)):
        raise InputError("The dataset name is empty.", "Give the dataset a name.")
    if len(name) > _MAX_NAME_LENGTH:
        raise InputError(f"The dataset name is longer than {_MAX_NAME_LENGTH} characters.")
    return name


def namespace_prefix(stored: str) -> str:
    """Return the namespace prefix of a stored name: `sales.` for `sales.orders`.

    Only a table outside the store's own namespace has one. For others it is the empty string.
    """
    return stored[: stored.rfind(".") + 1]


def table_part(name: str, stored: str) -> str | None:
    """Return the end of `name` that names the table `stored`, or None if no end of it does.

    For the table `sales.cafe_orders`, the name `sales.Cafe Orders` gives `Cafe Orders`.
    """
    wanted, parts = _normalized(_unqualified(stored)), name.split(".")
    # The longest ending is tried first, since a dot may belong to the table's own name.
    for start in range(len(parts)):
        if _normalized(ending := ".".join(parts[start:])) == wanted:
            return ending
    return None


def same_name(one: str, other: str) -> bool:
    """Tell whether two dataset names differ only in case, spaces, `_`, `-` and `/`.

    Sharing a stored name is not enough: `C++ jobs` and `C# jobs` are both stored as `c_jobs`.
    """
    first, second = (unicodedata.normalize("NFC", name).lower() for name in (one, other))
    return re.sub(r"[\s_/-]", "", first) == re.sub(r"[\s_/-]", "", second)


def original_name(stored: str, shown: str) -> str:
    """Return the name that a dataset was first given, with any namespace prefix.

    If another engine has renamed the table, `shown` is outdated and the stored name is returned.
    """
    own = table_part(shown, stored)
    return namespace_prefix(stored) + own if own else stored


def matches_original_name(given: str, stored: str, shown: str) -> bool:
    """Tell whether `given` is a spelling of the name that the dataset was first given."""
    if (typed := table_part(given, stored)) is None:
        return False
    # If another engine renamed the table, `shown` no longer fits it and the stored name counts.
    first_name = table_part(shown, stored) or table_part(stored, stored) or ""
    return same_name(typed, first_name)


def refers_to(given: str, stored: str, shown: str) -> bool:
    """Tell whether `given` is the dataset's stored name, or a spelling of its first name.

    `c_jobs` and `c++ JOBS` refer to the dataset `C++ jobs`, and `C# jobs` does not.
    """
    is_stored_name = given == stored or table_part(given.strip(), stored) == _unqualified(stored)
    return is_stored_name or matches_original_name(given, stored, shown)


def namesake_error(given: str, stored: str, shown: str) -> RejectedError:
    """Make the error for a name that would be stored under the same name as another dataset."""
    own = quoted(original_name(stored, shown))
    return RejectedError(
        f"{quoted(given)} is not dataset {own}, but both would be stored as {stored}.",
        f"If you mean that dataset, call it {own}. Otherwise choose a name that differs in a "
        "letter or digit.",
    )


def check_ref_name(name: str, kind: str) -> None:
    """Refuse a version or branch name that a revision could not spell."""
    if not name or name != name.strip() or not name.isprintable():
        problem = "it is empty, has a space at one end or holds a control character"
    elif "@" in name or "~" in name or name == "HEAD":
        problem = "@, ~ and HEAD have a meaning of their own in revisions"
    elif len(name) > _MAX_NAME_LENGTH:
        problem = f"it is longer than {_MAX_NAME_LENGTH} characters"
    else:
        return
    raise InputError(f"{quoted(name)} cannot name a {kind}: {problem}.", "Choose another name.")


def find_column(wanted: str, names: Sequence[str], labels: Sequence[str]) -> str | None:
    """Find the stored name of the column that a user means, or None if no single column fits.

    An exact name counts first, then an exact label, and then a name with the same snake case.
    """
    if wanted in names:
        return wanted
    if wanted in labels:
        return names[labels.index(wanted)]
    alike = [name for name in names if snake_case(name) == (snake_case(wanted) or None)]
    return alike[0] if len(alike) == 1 else None


def require_column(wanted: str, names: Sequence[str], labels: Sequence[str], use: str) -> str:
    """Find a column as `find_column` does, or raise InputError with the columns that exist.

    The message says that the column was wanted for `use`, such as "the key".
    """
    if (name := find_column(wanted, names, labels)) is None:
        raise InputError(
            f"There is no column {quoted(wanted)} for {use}.",
            f"{suggestion(wanted, names)}The columns are {listed(names)}.",
        )
    return name


def quoted(text: object) -> str:
    """Put a user's text in quotes for a message, cut short and with control characters escaped."""
    whole = str(text)
    short = whole if len(whole) <= _MAX_QUOTE_LENGTH else whole[:_MAX_QUOTE_LENGTH] + "…"
    return json.dumps(short, ensure_ascii=False)


def listed(items: Iterable[object], limit: int = 12) -> str:
    """Quote items for a message and join them with commas. Those past `limit` are only counted."""
    texts = [quoted(item) for item in items]
    rest = f" and {len(texts) - limit:,} more" if len(texts) > limit else ""
    return ", ".join(texts[:limit]) + rest


def counted(number: int, noun: str) -> str:
    """Write a number with its noun for a message, as in `1 row` or `1,200 rows`."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def suggestion(wanted: str, known: Iterable[str], shown: Callable[[str], str] = str) -> str:
    """Return `Did you mean "x"? ` with the known name closest to `wanted`, or '' if none is close.

    The function `shown` turns that name into the spelling that the message uses.
    """
    close = difflib.get_close_matches(wanted, list(known), n=1)
    return f"Did you mean {quoted(shown(close[0]))}? " if close else ""


def _words(text: str) -> list[str]:
    """Split text into its runs of letters and digits."""
    # Marks count as letters: in many scripts they are the vowels.
    kept = (c if unicodedata.category(c)[0] in "LMN" else " " for c in text)
    return "".join(kept).split()


def _normalized(name: str) -> str:
    """Join a name's words with `_`, in lower case. Symbols alone give their code points."""
    text = unicodedata.normalize("NFC", name).strip().lower()
    return "_".join(_words(text)) or "_".join(f"u{ord(symbol):x}" for symbol in text)


def _unqualified(stored: str) -> str:
    return stored.removeprefix(namespace_prefix(stored))
