"""The statement in which a service says what came of a request."""

from typing import Literal, TypeAlias

from trustlayer.envelope.statement import Digest, Need, Omittable, Statement, Uint
from trustlayer.receipts.results import Result

Outcome: TypeAlias = Literal["success", "partial", "failure", "cancelled", "denied"]


class Receipt(Statement):
    """A service's word on one call or message. It carries the request, arguments and all.

    A valid receipt may well record a failure or a denial: look at `outcome`.
    """

    KIND = "receipt"

    request: Digest
    accepted_at: Uint
    outcome: Outcome
    result: Omittable[Result] = None
    reason: Omittable[str] = None

    def needs(self) -> tuple[Need, ...]:
        return ((self.request, ("call", "message")),)
