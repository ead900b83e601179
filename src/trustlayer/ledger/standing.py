"""Who has signed for a receipt, by the entries of a ledger."""

from sqlite3 import Connection
from typing import Any

from trustlayer import Verified
from trustlayer.checks.form import read
from trustlayer.checks.news import slot_of
from trustlayer.checks.outcomes import standings
from trustlayer.checks.verified import certify
from trustlayer.ledger import tables
from trustlayer.receipts.outcomes import ON_RECEIPTS, Contest, Countersignature


def subject_of(view: Verified[Any], *, is_disputed: bool) -> bytes | None:
    """A countersignature is of a digest, and a contest of a slot: re-signing does not shed it."""
    receipt = view.receipt
    if receipt is None or (is_disputed and view.kind != Contest.KIND):
        return None
    return receipt.digest if view.kind == Countersignature.KIND else slot_of(receipt)


def standing_of(db: Connection, digest: bytes, slot: bytes) -> str:
    query = "SELECT statement, proofs FROM entries WHERE subject = ?"
    frames = [tables.put_together(db, *row) for row in db.execute(query, (slot,)).fetchall()]
    if not frames:
        return "two-party" if db.execute(query, (digest,)).fetchone() else "one-party"
    # Each was audited when it was appended.
    found = standings(certify(read(frame, ON_RECEIPTS, {}).top) for frame in frames)
    return "resolved" if all(s.status == "resolved" for s in found.values()) else "contested"
