"""Defences for the edges of a program."""

from typing import TYPE_CHECKING

from trustlayer.extras import on_first_use

if TYPE_CHECKING:
    from trustlayer.guards.framing import frame
    from trustlayer.guards.leaks import Finding, find_secrets
    from trustlayer.guards.quarantine import DEFAULT_NAMES, PROMOTE, Held, Quarantine, Refused
    from trustlayer.guards.redaction import Redact
    from trustlayer.guards.senders import same_sender
else:
    # `verify` passes through this package and needs none of these.
    __getattr__, __dir__ = on_first_use(
        globals(),
        {
            "framing": "frame",
            "leaks": "Finding find_secrets",
            "quarantine": "DEFAULT_NAMES PROMOTE Held Quarantine Refused",
            "redaction": "Redact",
            "senders": "same_sender",
        },
    )

__all__ = [
    "DEFAULT_NAMES",
    "PROMOTE",
    "Finding",
    "Held",
    "Quarantine",
    "Redact",
    "Refused",
    "find_secrets",
    "frame",
    "same_sender",
]
