"""The values that the Hub accepts at the head of a card."""

import re
from collections.abc import Sequence
from typing import Any

import pyarrow as pa

from odvs.versions.published.features import card_features

SHARDS = "data/train-*.parquet"

# Those of the Hub's identifiers that suit data. Any other licence is `other`, under its own name.
_LICENCES = re.compile(
    r"cc|cc0-1\.0|cc-by-(2\.[05]|[34]\.0)|cc-by-(sa|nc-nd)-[34]\.0|cc-by-nc(-sa)?-[234]\.0"
    r"|cc-by-nd-4\.0|cdla-(sharing-1|permissive-[12])\.0|c-uda|odc-by|odbl|pddl|etalab-2\.0"
    r"|(apache|artistic|ecl|mpl)-2\.0|(afl|agpl|osl)-3\.0|epl-[12]\.0|eupl-1\.1|bsl-1\.0"
    r"|bsd(-[23]-clause|-3-clause-clear)?|gpl(-[23]\.0)?|lgpl(-2\.1|-3\.0|-lr)?|gfdl"
    r"|mit|isc|zlib|unlicense|postgresql|ms-pl|ncsa|wtfpl|openrail|unknown|other"
)
_SPDX_SPELLINGS = {"odbl-1.0": "odbl", "odc-by-1.0": "odc-by", "pddl-1.0": "pddl", "cc0": "cc0-1.0"}
_POWERS = ["1K", "10K", "100K", "1M", "10M", "100M", "1B", "10B", "100B", "1T"]


def described(name: str, licence: str | None, tags: Sequence[str]) -> dict[str, Any]:
    labels = [" ".join(tag.split()) for tag in (*tags, "tabular", "odvs")]
    pretty = " ".join(name.split())
    return {"pretty_name": pretty, **_licence(licence), "tags": list(dict.fromkeys(labels))}


def of_rows(schema: pa.Schema, rows: int, size_bytes: int) -> dict[str, Any]:
    files = [{"split": "train", "path": SHARDS}]
    return {
        "size_categories": [size_category(rows)],
        "configs": [{"config_name": "default", "data_files": files}],
        "dataset_info": {
            "features": card_features(schema),
            "splits": [{"name": "train", "num_bytes": size_bytes, "num_examples": rows}],
        },
    }


def size_category(rows: int) -> str:
    if (at := len(str(rows)) - 4) < 0:
        return "n<1K"
    return f"{_POWERS[at]}<n<{_POWERS[at + 1]}" if at + 1 < len(_POWERS) else "n>1T"


def _licence(given: str | None) -> dict[str, str]:
    name = re.sub(r"[^a-z0-9.]+", "-", (given or "unknown").lower()).strip("-.")
    plain = re.sub(r"-(only|or-later)$", "", _SPDX_SPELLINGS.get(name, name))
    if _LICENCES.fullmatch(plain):
        return {"license": plain}
    return {"license": "other", "license_name": name[:60].strip("-.") or "custom"}
