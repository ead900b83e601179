"""Draft a delegation that lies within its parent."""

from collections.abc import Iterable
from typing import Any

from trustlayer.delegation.bodies import Delegation
from trustlayer.delegation.chain import Link, widening
from trustlayer.delegation.constraints import require_count
from trustlayer.delegation.scope import Scope
from trustlayer.display import moment
from trustlayer.envelope import cbor
from trustlayer.errors import Rejected
from trustlayer.identity.keys import require_id
from trustlayer.limits import NESTING


def delegation_fields(
    scope: Scope,
    *,
    parent: Link | None,
    expires: int,
    depth: int,
    not_before: int | None,
    services: Iterable[str] | None,
    uses: int | None,
    holder_version: str | None,
) -> dict[str, Any]:
    """The body of a delegation. What the caller left out is copied from the parent."""
    require_count(depth, "depth")
    if uses is not None:
        require_count(uses, "uses")
    if isinstance(services, str):
        raise TypeError("services is a list of ids: write services=[service.id]")
    if services is not None:
        services = sorted({require_id(service, "a service") for service in services})
    if parent is not None:
        above = parent.body
        scope = scope.with_totals_of(above.scope)
        not_before = above.nbf if not_before is None else not_before
        services = above.services if services is None else services
        uses = above.uses if uses is None else uses
    if not_before is not None and not_before >= expires:
        raise ValueError(f"the grant would end at {moment(expires)}, before it starts; raise ttl")
    written = {
        "scope": scope.to_wire(),
        "depth": depth,
        "parent": parent and parent.digest,
        "nbf": not_before,
        "services": services,
        "uses": uses,
        "holder_version": holder_version,
    }
    fields = {key: value for key, value in written.items() if value is not None}
    try:
        body = Delegation.from_wire(cbor.normalise(fields, NESTING + 1))
    except Rejected as error:
        raise ValueError(error.hint) from None
    if parent is not None and (fault := widening(parent, body, expires)):
        raise ValueError(f"the new grant is wider than its parent: {fault}")
    return fields


def require_usable_parent(parent: Link, holder: str, now: int) -> None:
    if parent.audience != holder:
        raise ValueError(f"the parent was granted to {parent.audience}, not to this agent")
    if now >= parent.expires:
        raise ValueError(f"the parent expired at {moment(parent.expires)}")
