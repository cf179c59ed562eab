"""Keys for S3 that a REST catalog hands out with a table, renewed as they expire."""

import threading
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

Properties = Mapping[str, str]

# Among a table's properties for its files, this one holds a `KeySource`.
SOURCE_PROPERTY = "odvs.key-source"
KEY_PROPERTIES = ("s3.access-key-id", "s3.secret-access-key", "s3.session-token")
# The specification has no expiry time. Java's client reads this one, so servers send it.
_EXPIRES = "s3.session-token-expires-at-ms"
_MARGIN_SECONDS = 60
# Servers name an expired key in many ways, and the answer to a HEAD has only its status.
_REFUSALS = (400, 403)


@dataclass(frozen=True)
class KeySource:
    """A table's first keys, and how to get others. It can be sent to Spark's executors."""

    location: str
    first: Properties = field(compare=False, repr=False)
    ask: Callable[[], Properties] = field(compare=False, repr=False)


class RenewedKeys:
    """Hooks that sign each request of one boto3 client with the newest vended keys."""

    def __init__(self, source: KeySource, client: Any) -> None:
        self._ask, self._keys = source.ask, source.first
        self._lock = threading.Lock()
        client.meta.events.register("before-sign.s3", self._sign)
        client.meta.events.register("needs-retry.s3", self._retry)

    def _sign(self, request: Any, **_: Any) -> None:
        """Give a request the keys to be signed with, renewing them if they are about to expire."""
        from botocore.credentials import Credentials

        keys = self._keys
        if float(keys.get(_EXPIRES, "inf")) / 1000 < time.time() + _MARGIN_SECONDS:
            keys = self._renew(keys)
        request.context["odvs.keys"] = keys
        signing = request.context.setdefault("signing", {})
        signing["request_credentials"] = Credentials(*map(keys.get, KEY_PROPERTIES))

    def _retry(self, response: Any, request_dict: dict[str, Any], **_: Any) -> int | None:
        """Renew the keys after a refusal, and ask botocore to try once more if they changed.

        botocore takes 0 as the seconds to wait, and None as no retry.
        """
        context = request_dict["context"]
        if not response or response[0].status_code not in _REFUSALS or "odvs.renewed" in context:
            return None
        context["odvs.renewed"] = True
        used = context["odvs.keys"]
        return None if self._renew(used) == used else 0

    def _renew(self, used: Properties) -> Properties:
        """Ask the REST catalog for keys to replace `used`, and return the newest ones."""
        with self._lock:
            # Another thread may have been first.
            if self._keys is used and KEY_PROPERTIES[0] in (keys := self._ask()):
                self._keys = keys
            return self._keys
