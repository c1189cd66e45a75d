"""Which records count as a presence."""

import re
import unicodedata
from collections.abc import Sequence
from typing import Literal

from propagule.text import listing

Verdict = Literal["counts", "dropped", "native"]
COUNTED = ("present", "established", "naturalised", "naturalized", "invasive", "introduced", "alien", "casual")
DROPPED = (
    *("absent", "transient", "intercepted", "eradicated", "extinct", "excluded"),
    *("uncertain", "unverified", "unconfirmed", "questionable", "doubtful", "cryptogenic"),
)
_GONE = ("absent", "eradicated", "extinct")
NATIVE = ("native", "endemic", "indigenous")
FLAGS: dict[str, Verdict] = {
    **dict.fromkeys(("1", "1.0", "yes", "true"), "counts"),
    **dict.fromkeys(("0", "0.0", "no", "false"), "dropped"),
}
KNOWN = (
    f"These count as present: {listing(COUNTED)}. These are dropped: {listing(DROPPED)}. "
    f"These mark a native: {listing(NATIVE)}."
)


def _words(status: str) -> list[str]:
    return re.findall(r"\w+", unicodedata.normalize("NFKC", status).casefold())


def says_gone(status: str) -> bool:
    """Whether a status denies a presence, where the other dropped ones only fail to show it."""
    return FLAGS.get(status.casefold()) == "dropped" or not set(_GONE).isdisjoint(_words(status))


def verdict(status: str, *, count: Sequence[str] = (), drop: Sequence[str] = ()) -> Verdict | None:
    """What to do with a record, or None if its status is unknown. `count` and `drop` are the user's own rulings.

    A status is judged by its part before any comma, unless a later word withdraws the presence.

    >>> [verdict(status) for status in ("Present, widespread", "Present, Transient under eradication", "seen")]
    ['counts', 'dropped', None]
    """
    words, head = _words(status), _words(re.split("[,:;(]", status)[0])
    for form in (words, head):
        if form in map(_words, drop):
            return "dropped"
        if form in map(_words, count):
            return "counts"
    if flag := FLAGS.get(status.casefold()):
        return flag
    first = " ".join(head)
    if first in COUNTED:
        return "dropped" if set(words) & set(DROPPED) else "counts"
    return "dropped" if first in DROPPED else "native" if first in NATIVE else None
