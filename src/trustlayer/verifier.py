"""Accept live envelopes, once each."""

import time
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple, TypeAlias, TypeVar

from trustlayer import limits, log
from trustlayer.agreements.life import subject_of
from trustlayer.allowances import Allowance, allowances
from trustlayer.checks import agreements, steps, validity
from trustlayer.checks.cache import ProofCache
from trustlayer.checks.form import Reading, intent, read
from trustlayer.checks.kinds import LEARNED, LIVE_KINDS, names_of
from trustlayer.checks.signatures import require_signature
from trustlayer.checks.trust import Trust, require_audience, require_trust, require_trusted
from trustlayer.checks.updates import facts_in_update, rotations_in
from trustlayer.checks.verified import Accepted, Verified, certify, certify_accepted, certify_copy
from trustlayer.delegation.approvals import ApprovalRule
from trustlayer.delegation.bodies import Call, Delegation
from trustlayer.delegation.chain import Budget, chain_of, granted, require_unbroken, spending
from trustlayer.display import moment, quote
from trustlayer.envelope.statement import Signed, Statement
from trustlayer.envelope.wire import Data
from trustlayer.errors import Code, Rejected, Unavailable
from trustlayer.identity.facts import Fact, Facts
from trustlayer.identity.keys import require_id
from trustlayer.stores.contract import Charge, Claim, Refusal, Store
from trustlayer.times import Clock, Duration, duration, read_clock

S = TypeVar("S", bound=Statement)
Require: TypeAlias = Callable[[Verified[S]], None] | None

_ATTEMPTS = 8  # each further one means that a new fact about this very chain arrived meanwhile
_DENIABLE = {
    Code.BROKEN_CHAIN,
    Code.REVOKED,
    Code.SCOPE_WIDENED,
    Code.OUT_OF_SCOPE,
    Code.APPROVAL_REQUIRED,
    Code.BUDGET_EXHAUSTED,
}


class _View(NamedTuple):
    """The trust's facts, and the first `seen` of the store's."""

    facts: Facts
    stored: frozenset[Fact]  # only the store's: other verifiers may have another trust
    seen: int


class Verifier:
    """The gate of the service whose id is `audience`. Safe to share among threads.

    Every verifier for one audience must use the same store, or each would accept the same call.
    `approvals` are rules that hold whatever a grant says, beside those of the trust. `version`
    is the service's agent version, or a function that gives it, to hold against agreed terms.
    """

    def __init__(
        self,
        audience: str,
        trust: Trust,
        store: Store,
        *,
        clock: Clock = time.time,
        skew: Duration = limits.SKEW,
        max_ttl: Duration = limits.MAX_TTL,
        approvals: Iterable[ApprovalRule] = (),
        version: str | Callable[[], str] | None = None,
    ) -> None:
        if not isinstance(store, Store):
            raise TypeError(f"expected a store, not {type(store).__name__}; see open_store()")
        self._audience = require_id(audience, "audience")
        self._trust = (
            require_trust(trust).plus(approvals=approvals) if approvals else require_trust(trust)
        )
        self._store = store
        self._clock = clock
        self._version = version
        self._skew = duration(skew, "skew")
        self._max_ttl = duration(max_ttl, "max_ttl", 1)
        self._cache = ProofCache()
        self._view = _View(trust._facts, frozenset(), 0)

    @property
    def audience(self) -> str:
        return self._audience

    def accept(self, data: Data, kind: type[S], *, require: Require[S] = None) -> Accepted[S]:
        """Check an envelope and record it. Act only on what this returns.

        Raises `Rejected` with the reason, or `Unavailable` if the store gave no answer.
        `require` is a check of your own, run last before anything is recorded: it refuses by
        raising `Rejected`. It may run more than once, so it must not act.
        """
        return certify_accepted(*self._decide(data, kind, require, record=True))

    async def aaccept(
        self, data: Data, kind: type[S], *, require: Require[S] = None
    ) -> Accepted[S]:
        """`accept` in a worker thread. If cancelled, the envelope may still have been recorded."""
        import asyncio

        return await asyncio.to_thread(self.accept, data, kind, require=require)

    def check(self, data: Data, kind: type[S], *, require: Require[S] = None) -> Verified[S]:
        """What `accept` would say now, storing nothing. It is no licence to act."""
        return certify(self._decide(data, kind, require, record=False)[0])

    def recall(self, data: Data, kind: type[S]) -> Accepted[S]:
        """What `accept` returned for this very envelope, for a receipt from another process.

        It answers as often as it is asked, so never act on it. ValueError if there is no record.
        """
        reading = read(data, _live(kind), self._cache.proofs)
        top = reading.top
        steps.authenticate(reading, self._trust, self._cache)
        entry = self._store.entry(self._audience, top.issuer, top.id)
        if entry is None or entry.digest != top.digest:
            raise ValueError("the store has no record of having accepted this envelope")
        return certify_accepted(top, entry.accepted_at)

    def remaining(self, grant: Data) -> list[Allowance]:
        """What is left of each budget in a grant's chain, or a call's. The least of them binds."""
        reading = read(grant, frozenset({Delegation.KIND, Call.KIND}), self._cache.proofs)
        steps.authenticate(reading, self._trust, self._cache)
        require_unbroken(reading.top)
        return allowances(reading.top, self._store, self._audience, read_clock(self._clock))

    def learn(self, data: Data) -> None:
        """Apply a credential, revocation or move from now on, in every process on the store.

        A delegation's revocation must come from an issuer in its chain, and the chain from a
        trusted agent. Any agent's word about its own keys is taken, and kept for good. So is a
        party's move in an agreement to which this service is a party.
        """
        top = None
        try:
            reading = read(data, LEARNED, self._cache.proofs)
            top = reading.top
            require_signature(top)
            if top.links:
                require_trusted(top, self._trust)
            facts = facts_in_update(reading, self._cache)
            if top.links:  # or the thief of an old key could end every grant, for ever
                known, granted_at = self._refresh().facts, top.links[-1].issued_at
                validity.require_not_stolen((top,), known)
                validity.require_not_retired((top,), known, granted_at, past=True)
            elif top.kind in agreements.MOVES:
                agreements.require_news_for(self._audience, top, self._refresh().facts)
            self._store.learn(self._audience, facts)
        except (Rejected, Unavailable) as error:
            log.failed("learn", error, top)
            raise
        log.passed("learn", top)

    def _decide(
        self, data: Data, kind: type[Statement], require: Require[Any], record: bool
    ) -> tuple[Signed[Any], int]:
        operation, top = "accept" if record else "check", None
        try:
            reading = read(data, _live(kind), self._cache.proofs)
            top = reading.top
            steps.authenticate(reading, self._trust, self._cache)
            require_audience(top, self._audience)
            now = read_clock(self._clock)
            statements = steps.statements_of(top)
            validity.require_current(statements, now, self._skew)
            validity.require_short_life(top, self._max_ttl)
            self._admit(reading, statements, now, require, record)
        except (Rejected, Unavailable) as error:
            deniable = isinstance(error, Rejected) and error.code in _DENIABLE
            if deniable and record and top and top.kind == Call.KIND:
                error._attempt = (reading, now)  # type: ignore[union-attr]
            log.failed(operation, error, top)
            raise
        log.passed(operation, top)
        return top, now

    def _admit(
        self,
        reading: Reading,
        statements: validity.Statements,
        now: int,
        require: Require[Any],
        record: bool,
    ) -> None:
        """Steps 5 to 7, again whenever the store knows something that this process did not."""
        top, view = reading.top, self._view
        asked = intent(top, reading.fields)
        taught, version = rotations_in(top), None
        if top.kind == Call.KIND and top.body.agreement is not None:
            taught += agreements.news_in(top)
            version = self._version() if callable(self._version) else self._version
        for _ in range(_ATTEMPTS):
            news = [fact for fact in taught if fact not in view.stored]
            facts = view.facts.plus(news) if news else view.facts
            try:
                steps.require_keys(statements, facts, now, past=False)
                steps.require_authority(top, self._trust, facts, now, version)
                if require is not None and require(certify_copy(top)) is not None:
                    raise TypeError("require must raise Rejected to refuse, and return nothing")
            except Rejected:
                # A newer fact can only give an earlier reason, but the reason may go on record.
                before, view = view, self._refresh()
                if view.seen == before.seen:
                    raise
                continue
            costs = spending(top) if top.kind == Call.KIND else []
            claim = self._claim(top, asked, statements, now, costs, news, view.seen)
            refusal = self._store.admit(claim, record=record)
            if refusal is None:
                return
            if refusal.code is not None:
                raise _explain(refusal.code, refusal, top, costs)
            view = self._refresh()
        raise Unavailable("rotations and revocations kept arriving during the check; try again")

    def _claim(
        self,
        top: Signed[Any],
        asked: bytes,
        statements: validity.Statements,
        now: int,
        costs: list[tuple[Budget, int]],
        news: list[Fact],
        seen: int,
    ) -> Claim:
        links = chain_of(top)
        charges = [Charge(b.key, amount, b.limit, b.link.expires) for b, amount in costs]
        # New identities cost nothing, so all who stand under one holder, or under none, share.
        if links:
            payer = links[0].audience
        else:
            payer = top.issuer if top.issuer in self._trust.peers else "strangers"
        latest = earliest = top.expires
        if charges or top.approvals:
            # An approval fixes the call's id, so keeping the id while it lasts is what spends it.
            approved_until = [approval.expires for approval in top.approvals]
            latest = max([latest, *approved_until])
            earliest = min(earliest, *approved_until, *[charge.expires for charge in charges])
        subjects = [s.issuer for s in statements] + [link.digest.hex() for link in links]
        if moves := agreements.moves_in(top):
            subjects += [subject_of(moves[0]), *(move.issuer for move in moves)]
        return Claim(
            self._audience,
            top.issuer,
            top.nonce,
            top.id,
            asked,
            top.digest,
            now,
            latest,
            earliest,
            payer,
            charges,
            news,
            seen,
            subjects,
        )

    def _refresh(self) -> _View:
        view = self._view
        if newer := self._store.facts(self._audience, view.seen):
            stored = view.stored.union(newer)
            view = self._view = _View(view.facts.plus(newer), stored, view.seen + len(newer))
        return view


def _live(kind: type[Statement]) -> frozenset[str]:
    names = LIVE_KINDS if kind is Statement else names_of(kind)
    if not names <= LIVE_KINDS:
        raise TypeError(f"a {kind.KIND} is not accepted live; use audit() or learn()")
    return names


def _explain(
    code: Code, refusal: Refusal, top: Signed[Any], costs: list[tuple[Budget, int]]
) -> Rejected:
    if code is Code.BUDGET_EXHAUSTED:
        budget, amount = costs[refusal.charge]
        left = budget.limit - refusal.spent
        hint = f"{budget}: {amount} needed, {left} of {budget.limit} left ({granted(budget.link)})"
    else:
        hint = _STORE_HINTS[code].format(kind=top.kind, id=quote(top.id), exp=moment(top.expires))
    return Rejected(code, hint, refusal.first)


_STORE_HINTS = {
    Code.REPLAYED: "this {kind} was accepted before; each one works only once",
    Code.DUPLICATE: "the same {kind} was accepted before under the id {id}; do not act again",
    Code.ID_CONFLICT: "the id {id} was used before for something else; choose a new one",
    Code.EXPIRED: "the store has already forgotten what expired by {exp}; was a clock set back?",
}
