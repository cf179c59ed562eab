"""Durations as text, and the ways in which programs spell a timestamp in JSON."""

import re
from dataclasses import dataclass
from decimal import Decimal

import pyarrow as pa
import pyarrow.compute as pc

# The digits after the point that each unit has.
UNITS = {"s": 0, "ms": 3, "us": 6, "ns": 9}

_SECONDS = r"\d+(?:\.\d+)?"
_DURATIONS = (
    re.compile(rf"(-?)P(?=.*\d)(?:(\d+)D)?(?:T(?:(\d+)H)?(?:(\d+)M)?(?:({_SECONDS})S)?)?"),
    # As pandas and Python write it, where the days alone have a sign.
    re.compile(rf"()(-?\d+) days?(?:,? \+?(\d+):(\d\d):({_SECONDS}))?"),
    re.compile(rf"(-?)()(\d+):(\d\d):({_SECONDS})"),
)
_TIMESTAMP = re.compile(r"[\d-]{10}([T ])[\d:]{8}(?:\.(\d{1,9}))?(Z|[-+]\d\d:?\d\d|)")


def duration_text(array: pa.Array) -> pa.Array:
    """Spell durations as ISO 8601 does, such as `PT36H0M5.25S`."""
    digits = UNITS[array.type.unit]

    def spell(count: int) -> str:
        seconds, part = divmod(abs(count), 10**digits)
        fraction = f".{part:0{digits}}".rstrip("0") if part else ""
        clock = f"{seconds // 3600}H{seconds // 60 % 60}M{seconds % 60}{fraction}S"
        return f"{'-' if count < 0 else ''}PT{clock}"

    counts = array.view(pa.int64()).to_pylist()
    return pa.array([None if n is None else spell(n) for n in counts], pa.string())


def parse_durations(text: pa.Array, kind: pa.DataType) -> pa.Array:
    """Parse durations as ISO 8601, pandas or a clock writes them.

    Raises ValueError for text that is no duration, or one that the unit cannot hold.
    """

    def count(spelled: str) -> int:
        if found := next(filter(None, (form.fullmatch(spelled) for form in _DURATIONS)), None):
            days, hours, minutes, seconds = (Decimal(part or 0) for part in found.groups()[1:])
            total = (((days * 24 + hours) * 60 + minutes) * 60 + seconds).scaleb(UNITS[kind.unit])
            if abs(total) < 2**63 and total == int(total):
                return -int(total) if found[1] else int(total)
        raise ValueError(f"{spelled} is no duration in {kind.unit}")

    return pa.array([None if t is None else count(t) for t in text.to_pylist()], kind)


@dataclass(frozen=True)
class TimestampSpelling:
    """One way to write a timestamp in ISO 8601.

    `digits` is the length of the fraction. None means six digits, or none for a whole second.
    """

    separator: str
    digits: int | None
    zone: str

    def __str__(self) -> str:
        """Write the spelling as a sample, such as `0000-00-00T00:00:00.000Z`.

        A `?` follows an optional fraction.
        """
        fraction = ".000000?" if self.digits is None else f".{'0' * self.digits}".rstrip(".")
        return f"0000-00-00{self.separator}00:00:00{fraction}{self.zone}"

    @classmethod
    def like(cls, sample: str) -> list["TimestampSpelling"]:
        """List the spellings that a timestamp's text may be in.

        Any other text has none. A sample that `str` wrote for an optional fraction has just that
        one.
        """
        if not (found := _TIMESTAMP.fullmatch(sample.replace("?", ""))):
            return []
        own = len(found[2] or "")
        digits = [None] if "?" in sample else [own, None] if own in (0, 6) else [own]
        return [cls(found[1], each, found[3]) for each in digits]

    def spell(self, array: pa.Array) -> pa.Array:
        """Write timestamps in this spelling. Digits that it has no room for are kept."""
        offset = self.zone.replace(":", "").strip("Z") or "+0000"
        minutes = int(offset[:3]) * 60 + int(offset[0] + offset[3:])
        shift = pa.scalar(minutes * 60, pa.duration("s"))
        text = pc.add(array.view(pa.timestamp(array.type.unit)), shift).cast(pa.string())
        text = pc.replace_substring(text, " ", self.separator)
        if self.digits is None:
            text = pc.replace_substring_regex(text, r"\.0+$", "")
        else:
            padded = pc.binary_join_element_wise(text, "000", "")
            text = pc.replace_substring_regex(padded, rf"(\.\d{{{self.digits}}}\d*?)0*$", r"\1")
            text = pc.ascii_rtrim(text, ".")
        return pc.binary_join_element_wise(text, self.zone, "")
