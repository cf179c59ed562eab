"""Taking a source's URI apart, and keeping its secrets out of whatever is stored or shown."""

import hashlib
import re
from dataclasses import dataclass
from urllib.parse import unquote, unquote_plus

from odvs.errors import InputError
from odvs.names import snake_case

# The kind of location that each scheme names.
LOCATION_KINDS = {
    "file": "file",
    **dict.fromkeys(["s3", "s3a"], "s3"),
    **dict.fromkeys(["http", "https"], "http"),
    **dict.fromkeys(["hf_hub", "hf"], "hf_hub"),
    **dict.fromkeys(["postgres", "postgresql"], "postgres"),
}
# The values of --source-type that name a kind of location, and the scheme that each implies.
LOCATION_TYPES = {"s3": "s3", "http": "https", "hf_hub": "hf_hub"}

# pathlib makes one slash of two. Such a source is not found, but its password must not be shown.
_SCHEME = re.compile(rf"\s*(?:([a-z][\w+.:-]+)://|({'|'.join(LOCATION_KINDS)}):/)", re.I)
_HOST = r"(\[[\w:.%]+\]|[^\s@:/?#\[\]]*)(:\d+)?"
# What can follow the credentials. A password may hold a bare `@`, `/`, `?` or `#`.
_ADDRESSES = {
    "s3": r"[\w.-]*(/.*)?",
    "hf_hub": r"[\w.-]*([/?].*)?",
    "postgres": rf'{_HOST}(,{_HOST})*(/("[^"]*"|[^@?"])*(\?\w+=.*)?)?',
}
_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|signature|(api|access|auth|app|sub)key"
    r"|(^|_)(key|sig|pass|pwd?|auth|authorization|jwt|hmac|session|sessionid|sid|ticket|sas)(_|$)"
)
# Parameters that say who is asking, and never choose the file.
_LOGIN_NAME = re.compile(
    r"secret|passw|passphrase|credential|signature|sess(ion)?_?id"
    r"|(api|access|auth|app|sub|subscription)_?(key|token)"
    r"|(^|_)(pass|pwd?|auth|authorization|jwt|hmac)(_|$)"
)
# Parameters that choose a format, a part or a time of the data, without `_` and `-`.
_HARMLESS_NAME = re.compile(
    r"format|fmt|output|type|export|download|dl|raw|delimiter|sep|encoding|header|lang|language"
    r"|locale|sheet|gid|table|dataset|config|split|columns|fields|sort|order|limit|offset|page"
    r"|pagesize|perpage|year|month|week|day|date|hour|(start|end)(date)?|from|to|since|until"
    r"|country|region|v|version|ref|branch"
)
# Parameters that choose a version, and are harmless although their values look random.
_VERSION_NAME = re.compile(r"versionid|revision|commit|generation")
_PLAIN_VALUE = re.compile(r"[\w .,:/{}+-]*")
# Stands in a stored URL for the parameters that were taken out of it.
_WITHHELD = re.compile(r"withheld=[0-9a-f]{12}")
# As in `/a.csv;jsessionid=1`.
_PATH_PARAMETERS = re.compile(r"(?:;[^/;=?]+=[^/;?]*)+")
_SIGNATURE = re.compile(r"(x-amz-|x-goog-)?signature|sig", re.I)
# The parameters with which S3, CloudFront, Google Cloud and Azure sign a URL.
_SIGNING = re.compile(
    r"x-(amz|goog)-.*|signature|expires|policy|key-pair-id|awsaccesskeyid|googleaccessid"
    r"|sig|s[eiprstv]|sip|spr|srt|sdd|ses|sk[a-z]+",
    re.I,
)
_RANDOM = re.compile(r"(?=[\w+/=-]*\d)(?=[\w+/=-]*[a-z])[\w+/=-]{20}", re.I | re.A)


@dataclass(frozen=True, repr=False)
class Uri:
    """A source's URI, split as `scheme://credentials@address`. The scheme is in small letters."""

    scheme: str
    credentials: str | None
    address: str

    @classmethod
    def parse(cls, text: str) -> "Uri | None":
        """Split a URI into its parts, or return None for a plain path."""
        scheme = _SCHEME.match(text)
        return _split(scheme[1], text[scheme.end() :]) if scheme and scheme[1] else None

    @property
    def kind(self) -> str | None:
        """The kind of location that the scheme names, such as `s3`, or None if it is unknown."""
        return LOCATION_KINDS.get(self.scheme)

    @property
    def public(self) -> str:
        """The URI without its secrets, as it may be stored and shown."""
        return public_uri(f"{self.scheme}://{self.address}")


def public_uri(uri: str) -> str:
    """Return a URI as it may be stored and shown: with no login, and only harmless parameters.

    `withheld=DIGEST` stands for the parameters that may be secret and may also choose the file, so
    that two such URLs stay apart.
    """
    if not (scheme := _SCHEME.match(uri)):
        return uri
    parts = _split(scheme[1] or scheme[2], uri[scheme.end() :])
    if parts.kind == "file":
        return uri
    if "postgres" in parts.scheme:
        return scheme[0] + parts.address.partition("?")[0]
    if parts.kind in ("s3", "hf_hub"):
        # In a key or a path on the Hub, `?` is a wildcard and `#` a letter.
        place, mark, query = parts.address.partition("?")
        kept = [item for item in query.split("&") if not _is_named_secret(item)]
    else:
        place, mark, query = without_signature(parts.address.partition("#")[0]).partition("?")
        if parts.kind == "http":
            place = _PATH_PARAMETERS.sub(_public_path_parameters, place)
        kept = _public_items(query.split("&"))
    return scheme[0] + place + (mark if kept else "") + "&".join(kept)


def has_withheld(url: str) -> bool:
    """Tell whether `public_uri` withheld parameters of this URL, so that it cannot be fetched."""
    return any(map(_WITHHELD.fullmatch, re.split(r"[/?&;#]", url)))


def without_path_parameters(path: str) -> str:
    """Strip parameters such as `;jsessionid=1` from a URL's path."""
    return _PATH_PARAMETERS.sub("", path)


def slow_digest(secret: str, salt: str) -> str:
    """Hash a secret with scrypt, so that it is slow to guess from the hash."""
    text, seasoning = (part.encode(errors="backslashreplace") for part in (secret, salt))
    return hashlib.scrypt(text, salt=seasoning, n=1 << 12, r=8, p=1).hex()


def without_signature(url: str) -> str:
    """Strip a signed URL's signing parameters, which open a file but never choose it."""
    place, _, query = url.partition("?")
    items = [(item.partition("=")[0], item) for item in query.split("&")]
    if not any(_SIGNATURE.fullmatch(name) for name, _ in items):
        return url
    kept = "&".join(item for name, item in items if not _SIGNING.fullmatch(name))
    return f"{place}?{kept}" if kept else place


def with_scheme(source: str, location_type: str) -> str:
    """Give a source the scheme that its `--source-type` implies, or refuse a different one.

    For example, `owner/name` of type hf_hub becomes `hf_hub://owner/name`.
    """
    if (uri := Uri.parse(source)) is None:
        return f"{LOCATION_TYPES[location_type]}://{source}"
    if uri.kind != location_type:
        raise InputError(
            f"{uri.public} is not a source of type {location_type}.", "Leave out --source-type."
        )
    return source


def _split(scheme: str, rest: str) -> Uri:
    """Split what follows a URI's scheme into credentials and address.

    A password may hold `@`, so the address is the longest ending that is valid for the scheme.
    """
    scheme = scheme.lower()
    kind = "postgres" if "postgres" in scheme else LOCATION_KINDS.get(scheme, "")
    address = re.compile(_ADDRESSES.get(kind, rf"{_HOST}(/.*|\?\w+=.*|[?#][^@]*)?"), re.S)
    starts = [0, *(mark.end() for mark in re.finditer("@", rest))]
    start = next((at for at in starts if address.fullmatch(rest, at)), starts[-1])
    return Uri(scheme, rest[: start - 1] if start else None, rest[start:])


def _public_items(items: list[str]) -> list[str]:
    """Keep the harmless `name=value` parameters, drop logins, and put one digest for the rest."""
    items = [item for item in items if item and not _is_login(item)]
    kept = [item for item in items if _is_harmless(item)]
    if hidden := sorted(unquote_plus(item) for item in items if item not in kept):
        kept.append(f"withheld={slow_digest(repr(hidden), 'odvs')[:12]}")
    return kept


def _public_path_parameters(found: re.Match[str]) -> str:
    """Return matched `;name=value` parameters without those that may be secret."""
    return "".join(f";{item}" for item in _public_items(found[0].split(";")))


def _is_login(item: str) -> bool:
    """Tell whether a `name=value` parameter is a login, such as a password or an API key."""
    name, mark, _ = item.partition("=")
    return bool(mark and _LOGIN_NAME.search(snake_case(unquote_plus(name))))


def _is_harmless(item: str) -> bool:
    """Tell whether a `name=value` parameter is known to be no secret, by its name and its value."""
    name, _, value = item.partition("=")
    name, value = re.sub(r"[_-]", "", name.lower()), unquote(value)
    if _WITHHELD.fullmatch(item) or (name == "id" and re.fullmatch(r"[0-9]{1,9}", value)):
        return True
    if not _PLAIN_VALUE.fullmatch(value) or "//" in value:
        return False
    plain = _HARMLESS_NAME.fullmatch(name) and not _RANDOM.search(value)
    return bool(plain or _VERSION_NAME.fullmatch(name))


def _is_named_secret(item: str) -> bool:
    """Tell whether the name of a `name=value` parameter suggests a secret."""
    found = re.match(r"([\w-]+)=", unquote_plus(item))
    return bool(found and _SECRET_NAME.search(snake_case(found[1])))
