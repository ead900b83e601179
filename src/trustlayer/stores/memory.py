"""A store in one process's memory."""

import heapq
import os
import threading
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from trustlayer.errors import Code, Unavailable
from trustlayer.identity.facts import Fact
from trustlayer.limits import RETENTION
from trustlayer.stores.contract import (
    PURGE_BATCH,
    STALE,
    Claim,
    Entry,
    Refusal,
    Room,
    Store,
    forgotten,
    receipt_weight,
)


@dataclass(slots=True)
class _Seen:
    id_key: str
    nonce_key: bytes
    intent: bytes
    digest: bytes
    accepted_at: int
    expires: int
    payer: str
    receipt: bytes | None = None


@dataclass(slots=True)
class _Counter:
    key: bytes
    expires: int
    payer: str
    spent: int = 0


class _Book:
    """What one audience remembers."""

    def __init__(self) -> None:
        self.by_id: dict[str, _Seen] = {}
        self.by_nonce: dict[bytes, _Seen] = {}
        self.counters: dict[bytes, _Counter] = {}
        self.facts: list[Fact] = []
        self.known: set[Fact] = set()
        self.latest_fact: dict[str, int] = {}  # by subject, its position from 1
        self.horizon = -1  # the greatest exp that was deleted
        self.used = 0
        self.used_by: dict[str, int] = {}
        self.ending: dict[int, list[_Seen | _Counter]] = {}
        self.endings: list[int] = []  # a heap of the keys of `ending`

    def schedule(self, item: _Seen | _Counter) -> None:
        if item.expires not in self.ending:
            self.ending[item.expires] = []
            heapq.heappush(self.endings, item.expires)
        self.ending[item.expires].append(item)

    def purge(self, before: int) -> None:
        for _ in range(PURGE_BATCH):
            if not self.endings or self.endings[0] > before:
                return
            items = self.ending[self.endings[0]]
            item = items.pop()
            if not items:
                del self.ending[heapq.heappop(self.endings)]
            if item.expires > before:  # a retry has extended it
                self.schedule(item)
                continue
            if isinstance(item, _Seen):
                del self.by_id[item.id_key], self.by_nonce[item.nonce_key]
                self.use(item.payer, -receipt_weight(item.receipt or b""))
            else:
                del self.counters[item.key]
            self.horizon = max(self.horizon, item.expires)
            self.use(item.payer, -1)

    def use(self, payer: str, entries: int) -> None:
        self.used += entries
        if used := self.used_by.pop(payer, 0) + entries:
            self.used_by[payer] = used

    def is_stale(self, claim: Claim) -> bool:
        if claim.facts_seen > len(self.facts):
            raise forgotten()
        return any(self.latest_fact.get(s, 0) > claim.facts_seen for s in claim.subjects)

    def learn(self, facts: Sequence[Fact]) -> None:
        for fact in facts:
            if fact not in self.known:
                self.known.add(fact)
                self.facts.append(fact)
                self.latest_fact[fact.subject] = len(self.facts)

    def admit(self, claim: Claim, room: Room, record: bool) -> Refusal | None:
        if record and self.endings and self.endings[0] <= claim.now - RETENTION:
            self.purge(claim.now - RETENTION)
        if claim.facts_seen != len(self.facts) and self.is_stale(claim):
            return STALE
        if claim.first_expiry <= self.horizon:
            return Refusal(Code.EXPIRED)
        id_key, nonce_key = f"{claim.issuer} {claim.id}", claim.nonce + claim.issuer.encode()
        if id_key in self.by_id or nonce_key in self.by_nonce:
            return _repeat(claim, self.by_nonce.get(nonce_key), self.by_id.get(id_key), record)
        needed = 1
        for position, charge in enumerate(claim.charges):
            counter = self.counters.get(charge.key)
            spent = counter.spent if counter else 0
            if spent + charge.amount > charge.limit:
                return Refusal(Code.BUDGET_EXHAUSTED, charge=position, spent=spent)
            needed += counter is None
        room.require(self.used, self.used_by.get(claim.payer, 0), needed)
        if claim.learns:
            room.require(
                self.used + needed, self.used_by.get(claim.fact_payer, 0), len(claim.learns)
            )
        if not record:
            return None
        self.use(claim.payer, needed)
        self.by_id[id_key] = self.by_nonce[nonce_key] = seen = _Seen(
            id_key, nonce_key, claim.intent, claim.digest, claim.now, claim.expires, claim.payer
        )
        self.schedule(seen)
        for charge in claim.charges:
            if charge.key not in self.counters:
                self.counters[charge.key] = _Counter(charge.key, charge.expires, claim.payer)
                self.schedule(self.counters[charge.key])
            self.counters[charge.key].spent += charge.amount
        if claim.learns:
            self.learn(claim.learns)
            self.use(claim.fact_payer, len(claim.learns))
        return None


def _repeat(claim: Claim, by_nonce: _Seen | None, by_id: _Seen | None, record: bool) -> Refusal:
    for seen in (by_nonce, by_id):
        if seen and record:  # or the refused retry would be accepted once the first was forgotten
            seen.expires = max(seen.expires, claim.expires)
    if by_nonce:
        return Refusal(Code.REPLAYED, by_nonce.digest)
    if by_id and by_id.intent == claim.intent:
        return Refusal(Code.DUPLICATE, by_id.digest)
    return Refusal(Code.ID_CONFLICT)


class MemoryStore(Store):
    """For tests and for one process whose restarts need no protection: it forgets on exit.

    Safe across threads. In a forked child it is `Unavailable`, since two copies would each accept
    the same envelope. `share`, a quarter of `capacity` by default, is what one sender may fill.
    """

    def __init__(self, *, capacity: int = 5_000_000, share: int | None = None) -> None:
        self._room = Room.of(capacity, share)
        self._books: defaultdict[str, _Book] = defaultdict(_Book)
        self._lock = threading.Lock()
        self._pid = os.getpid()

    def _exclusive(self) -> threading.Lock:
        if os.getpid() != self._pid:
            raise Unavailable(
                "a MemoryStore cannot be shared with a forked process; use SqliteStore"
            )
        return self._lock

    def admit(self, claim: Claim, *, record: bool = True) -> Refusal | None:
        with self._exclusive():
            return self._books[claim.audience].admit(claim, self._room, record)

    def learn(self, audience: str, facts: Sequence[Fact]) -> None:
        with self._exclusive():
            self._books[audience].learn(facts)

    def facts(self, audience: str, after: int) -> Sequence[Fact]:
        with self._exclusive():
            return self._books[audience].facts[after:]

    def entry(self, audience: str, issuer: str, id: str) -> Entry | None:
        with self._exclusive():
            seen = self._books[audience].by_id.get(f"{issuer} {id}")
            return Entry(seen.digest, seen.accepted_at, seen.receipt) if seen else None

    def keep_receipt(
        self, audience: str, issuer: str, id: str, digest: bytes, receipt: bytes
    ) -> None:
        with self._exclusive():
            book = self._books[audience]
            seen = book.by_id.get(f"{issuer} {id}")
            if seen and seen.digest == digest and seen.receipt is None:
                seen.receipt = receipt
                book.use(seen.payer, receipt_weight(receipt))

    def spent(self, audience: str, keys: Sequence[bytes]) -> list[int]:
        with self._exclusive():
            counters = self._books[audience].counters
            return [counters[key].spent if key in counters else 0 for key in keys]

    def close(self) -> None:
        """There is nothing to release."""
