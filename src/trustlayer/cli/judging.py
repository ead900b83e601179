"""A verdict for one envelope. It depends on no other's, so any process can reach it."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from hashlib import sha256
from typing import Any, NamedTuple

from trustlayer.auditing import Auditor
from trustlayer.checks.kinds import UPDATES
from trustlayer.checks.news import kind_of, slot_of
from trustlayer.checks.outcomes import matter_of
from trustlayer.checks.validity import DISOWNED
from trustlayer.checks.verified import Verified
from trustlayer.cli.describe import Describer
from trustlayer.cli.expectations import Expectations
from trustlayer.cli.findings import Result
from trustlayer.cli.second_parties import SecondParties
from trustlayer.delegation.chain import spending
from trustlayer.envelope.statement import Signed
from trustlayer.envelope.wire import Envelope
from trustlayer.errors import Disputed, Label, Rejected
from trustlayer.reader import Found
from trustlayer.receipts.bodies import Receipt
from trustlayer.receipts.checkpoints import Checkpoint, Witness
from trustlayer.receipts.outcomes import ON_RECEIPTS, Countersignature

Check = Callable[[bytes], Verified[Any]]


class Charge(NamedTuple):
    """What one receipt took from one budget."""

    key: bytes
    amount: int
    limit: int
    what: str
    grantor: str
    holder: str


class Judged(NamedTuple):
    """A verdict, and what the envelope adds to the checks on the whole input."""

    result: Result
    intent: bytes = b""
    charges: tuple[Charge, ...] = ()
    artifacts: tuple[str, ...] = ()  # the --result files that it is the receipt for
    countersigns: bytes | None = None
    tree: tuple[bytes, bytes] | None = None  # a checkpoint's keeper, ledger and size; its root
    contested: tuple[str, str, bytes] | None = None  # the matter of an open contest
    carries: tuple[bytes, bytes] | None = None  # the slot and intent of the receipt within


@dataclass(frozen=True, kw_only=True)
class Judge:
    """`check` judges an envelope. Those of a kind that is `passed_over` go to `apply` instead."""

    check: Check
    apply: Check
    passed_over: frozenset[str]
    auditor: Auditor | None  # None where a store accepts
    describer: Describer
    describe_valid: bool
    parties: SecondParties
    expectations: Expectations | None = None
    witnesses: Callable[[int, Label], Collection[str]] | None = None
    narrate: Callable[[Verified[Any]], Any] | None = None

    def __call__(self, source: str, found: Found, position: int | None) -> Judged:
        """`position` is its place in the export, if it is in one."""
        line, data = found
        is_update = (kind := kind_of(data)) in self.passed_over
        try:
            if isinstance(data, Rejected):
                raise data
            view = self.apply(data) if is_update else self._checked(data, kind, position)
        except Disputed as error:
            details = [self.describer.with_names(error.hint), *self.describer.lines(error.evidence)]
            return self._sound(source, line, error.code, error.evidence, details)
        except Rejected as error:
            details = [self.describer.with_names(error.hint)]
            return Judged(Result(source, line, "rejected", error.code, *error.label[:3], details))
        details = self.describer.lines(view) if self.describe_valid else []
        if is_update:
            details.append("applied as an update: it is authentic, and nothing more was checked")
        return self._sound(source, line, None, view, details)

    def _checked(self, data: bytes, kind: str | None, position: int | None) -> Verified[Any]:
        try:
            return self.check(data)
        except Rejected as error:
            if self.auditor is None or error.code not in DISOWNED or kind != Receipt.KIND:
                raise
            vouchers = [self.parties.vouchers.get(Envelope(data).digest)]
            if self.witnesses is not None and position is not None:
                vouchers += self.witnesses(position, error.label)
            if isinstance(error, Disputed) or not any(vouchers):
                raise
        return self.auditor.audit(data, Receipt, vouched_by=list(filter(None, vouchers)))

    def _sound(
        self, source: str, line: int, code: str | None, view: Verified[Any], details: list[str]
    ) -> Judged:
        kind, verdict = view.kind, "valid" if code is None else "disputed"
        slot, intent = (b"", view.digest) if kind in UPDATES else (slot_of(view), view.intent)
        digest, standing, contest = "", None, None
        if kind == Receipt.KIND:
            digest, contest = view.digest.hex(), self.parties.contests.standing(view._signed)
            standing = "one-party" if contest is None else contest.status
            if contest is not None and contest.resolved_by:
                by = " and ".join(map(self.describer.who, contest.resolved_by))
                details = [f"resolved as {contest.outcome} by {by}", *details]
        expected = self.expectations
        unmet = list(expected.unmet(view, contest)) if expected else ()
        story = self.narrate(view) if self.narrate else None
        claims = (kind, view.issuer, view.id)
        result = Result(
            source,
            line,
            verdict,
            code,
            *claims,
            details,
            slot.hex(),
            digest,
            standing,
            unmet,
            story,
        )
        if kind == Receipt.KIND:
            artifacts = expected.artifacts_of(view) if expected and expected.results else ()
            matter = matter_of(view._signed) if standing == "contested" else None
            return Judged(result, intent, _charges(view._signed), artifacts, contested=matter)
        if kind in ON_RECEIPTS:
            return self._on_receipt(Judged(result, intent), view)
        if kind in (Checkpoint.KIND, Witness.KIND):
            return Judged(result, intent, tree=_tree(view._signed))
        return Judged(result, intent)

    def _on_receipt(self, judged: Judged, view: Verified[Any]) -> Judged:
        if (receipt := view.receipt) is None:
            return judged
        # Whoever stole a key must not put in doubt what its owner signs with the next.
        if receipt.issuer not in self.parties.robbed:
            judged = judged._replace(carries=(slot_of(receipt), receipt.intent))
        if view.kind == Countersignature.KIND:
            return judged._replace(countersigns=None if judged.result.code else receipt.digest)
        standing = self.parties.contests.standing(receipt._signed)
        is_open = standing is not None and standing.status == "contested"
        return judged._replace(contested=matter_of(receipt._signed) if is_open else None)


def _charges(receipt: Signed[Receipt]) -> tuple[Charge, ...]:
    request = receipt.proofs[0]
    if receipt.body.outcome == "denied" or not request.links:
        return ()
    return tuple(
        Charge(
            budget.key, amount, budget.limit, str(budget), budget.link.issuer, budget.link.audience
        )
        for budget, amount in spending(request)
    )


def _tree(signed: Signed[Any]) -> tuple[bytes, bytes]:
    checkpoint = signed.proofs[0] if signed.kind == Witness.KIND else signed
    body = checkpoint.body
    return sha256(f"{checkpoint.issuer} {body.size} {body.ledger}".encode()).digest(), body.root
