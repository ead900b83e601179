"""Signed envelopes that let AI agents trust each other on evidence.

A signature shows who spoke. Only a delegation grants authority. No text ever does.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trustlayer.auditing import Auditor, audit, inspect
from trustlayer.checks.trust import Trust
from trustlayer.checks.verified import Accepted, Unverified, Verified
from trustlayer.delegation.approvals import ApprovalRule
from trustlayer.delegation.bodies import Approval, Call, Delegation
from trustlayer.delegation.composites import AnyOf, Command, Each, Fields
from trustlayer.delegation.constraints import Anything, Maybe, OneOf, Range
from trustlayer.delegation.hosts import Cidr, Email
from trustlayer.delegation.paths import Under
from trustlayer.delegation.text import Text
from trustlayer.delegation.urls import Url
from trustlayer.envelope.statement import Message, Statement
from trustlayer.envelope.wire import Envelope
from trustlayer.errors import (
    ApprovalRequired,
    Code,
    Disputed,
    Failed,
    OutcomeUnknown,
    Rejected,
    Unavailable,
)
from trustlayer.identity.bodies import Credential, Revocation
from trustlayer.log import disable_logging, enable_logging
from trustlayer.receipts.bodies import Receipt
from trustlayer.receipts.checkpoints import Checkpoint, Witness
from trustlayer.scope_file import load_scope
from trustlayer.trust_file import load_trust

__version__ = "0.1.0"

# Loaded on first use, so that an audit does not wait for OpenSSL and SQLite.
_LATE = {
    "Agent": "agent",
    "Allowance": "allowances",
    "current_request": "enforcement",
    "did_key": "keystore.signers",
    "Guard": "enforcement",
    "load_key": "keystore.importing",
    "MemoryStore": "stores.memory",
    "open_store": "stores",
    "Reply": "enforcement",
    "Run": "enforcement",
    "Signer": "keystore.signers",
    "SqliteStore": "stores.sqlite",
    "SshAgentSigner": "keystore.ssh_agent",
    "Store": "stores.contract",
    "Verifier": "verifier",
}

if TYPE_CHECKING:
    from trustlayer.agent import Agent
    from trustlayer.allowances import Allowance
    from trustlayer.enforcement import Guard, Reply, Run, current_request
    from trustlayer.keystore.importing import load_key
    from trustlayer.keystore.signers import Signer, did_key
    from trustlayer.keystore.ssh_agent import SshAgentSigner
    from trustlayer.stores import open_store
    from trustlayer.stores.contract import Store
    from trustlayer.stores.memory import MemoryStore
    from trustlayer.stores.sqlite import SqliteStore
    from trustlayer.verifier import Verifier
else:

    def __getattr__(name: str) -> Any:
        if name not in _LATE:
            raise AttributeError(f"module 'trustlayer' has no attribute {name!r}")
        value = globals()[name] = getattr(import_module(f"trustlayer.{_LATE[name]}"), name)
        return value

    def __dir__() -> list[str]:
        return [*__all__, "__version__"]


__all__ = [
    "Accepted",
    "Agent",
    "Allowance",
    "AnyOf",
    "Anything",
    "Approval",
    "ApprovalRequired",
    "ApprovalRule",
    "Auditor",
    "Call",
    "Checkpoint",
    "Cidr",
    "Code",
    "Command",
    "Credential",
    "Delegation",
    "Disputed",
    "Each",
    "Email",
    "Envelope",
    "Failed",
    "Fields",
    "Guard",
    "Maybe",
    "MemoryStore",
    "Message",
    "OneOf",
    "OutcomeUnknown",
    "Range",
    "Receipt",
    "Rejected",
    "Reply",
    "Revocation",
    "Run",
    "Signer",
    "SqliteStore",
    "SshAgentSigner",
    "Statement",
    "Store",
    "Text",
    "Trust",
    "Unavailable",
    "Under",
    "Unverified",
    "Url",
    "Verified",
    "Verifier",
    "Witness",
    "audit",
    "current_request",
    "did_key",
    "disable_logging",
    "enable_logging",
    "inspect",
    "load_key",
    "load_scope",
    "load_trust",
    "open_store",
]
