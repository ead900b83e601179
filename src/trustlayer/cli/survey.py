"""The first pass over the input: count it, and find the updates that apply to all of it."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from trustlayer.checks.cache import ProofCache
from trustlayer.checks.form import read
from trustlayer.checks.kinds import UPDATES
from trustlayer.checks.updates import facts_in_update
from trustlayer.cli.inputs import Source, found_in
from trustlayer.envelope import cose
from trustlayer.errors import Rejected


class Survey(NamedTuple):
    kinds: Counter[str | None]  # None for what is no envelope
    updates: list[bytes]  # the authentic ones, at the top or among proofs, that teach something


def kind_of(data: bytes | Rejected) -> str | None:
    try:
        return None if isinstance(data, Rejected) else cose.peek(data).kind
    except Rejected:
        return None


def survey(sources: Iterable[Source]) -> Survey:
    kinds: Counter[str | None] = Counter()
    teaches: dict[bytes, bool] = {}
    cache = ProofCache()
    for source in sources:
        for _, data in found_in(source):
            kinds[kind := kind_of(data)] += 1
            if isinstance(data, bytes) and (kind in UPDATES or b"retires" in data):
                for candidate in _candidates(data):
                    if candidate not in teaches:
                        teaches[candidate] = _teaches(candidate, cache)
    return Survey(kinds, [update for update, useful in teaches.items() if useful])


def _candidates(frame: bytes) -> list[bytes]:
    try:
        proofs = cose.split(frame)[1]
    except Rejected:
        return []
    parts = [frame, *(proof for proof in proofs if b"retires" in proof)]
    return [part for part in parts if kind_of(part) in UPDATES]


def _teaches(update: bytes, cache: ProofCache) -> bool:
    try:
        return bool(facts_in_update(read(update, UPDATES, cache.proofs), cache))
    except Rejected:  # the second pass reports it
        return False
