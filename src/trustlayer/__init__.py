"""Signed envelopes that let AI agents trust each other on evidence.

A signature shows who spoke. Only a delegation grants authority. No text ever does.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from trustlayer.auditing import Auditor, audit, inspect
from trustlayer.checks.trust import Trust
from trustlayer.checks.verified import Accepted, Unverified, Verified
from trustlayer.delegation.bodies import Call, Delegation
from trustlayer.delegation.composites import AnyOf, Command, Each, Fields
from trustlayer.delegation.constraints import Anything, Maybe, OneOf, Range
from trustlayer.delegation.hosts import Cidr, Email
from trustlayer.delegation.paths import Under
from trustlayer.delegation.text import Text
from trustlayer.delegation.urls import Url
from trustlayer.envelope.statement import Message, Statement
from trustlayer.envelope.wire import Envelope
from trustlayer.errors import Code, Disputed, Rejected, Unavailable
from trustlayer.identity.bodies import Credential, Revocation
from trustlayer.log import disable_logging, enable_logging
from trustlayer.receipts.bodies import Receipt
from trustlayer.scope_file import load_scope
from trustlayer.trust_file import load_trust

__version__ = "0.1.0"

# Loaded on first use, so that an audit does not wait for OpenSSL and SQLite.
_LATE = {
    "Agent": "agent",
    "load_key": "keystore.importing",
    "MemoryStore": "stores.memory",
    "open_store": "stores",
    "SqliteStore": "stores.sqlite",
    "Verifier": "verifier",
}

if TYPE_CHECKING:
    from trustlayer.agent import Agent
    from trustlayer.keystore.importing import load_key
    from trustlayer.stores import open_store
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
    "Accepted", "Agent", "AnyOf", "Anything", "Auditor", "Call", "Cidr", "Code", "Command",
    "Credential", "Delegation", "Disputed", "Each", "Email", "Envelope", "Fields", "Maybe",
    "MemoryStore", "Message", "OneOf", "Range", "Receipt", "Rejected", "Revocation", "SqliteStore",
    "Statement", "Text", "Trust", "Unavailable", "Under", "Unverified", "Url", "Verified",
    "Verifier", "audit", "disable_logging", "enable_logging", "inspect", "load_key", "load_scope",
    "load_trust", "open_store",
]  # fmt: skip
