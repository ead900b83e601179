"""Defences for the edges of a program."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from trustlayer.guards.framing import frame
    from trustlayer.guards.leaks import Finding, find_secrets
    from trustlayer.guards.quarantine import DEFAULT_NAMES, PROMOTE, Held, Quarantine, Refused
    from trustlayer.guards.redaction import Redact
    from trustlayer.guards.senders import same_sender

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

# Imported on first use, because `verify` passes through this package and needs none of them.
_MODULES = {
    "framing": ("frame",),
    "leaks": ("Finding", "find_secrets"),
    "quarantine": ("DEFAULT_NAMES", "PROMOTE", "Held", "Quarantine", "Refused"),
    "redaction": ("Redact",),
    "senders": ("same_sender",),
}


def __getattr__(name: str) -> Any:
    for module, names in _MODULES.items():
        if name in names:
            return getattr(import_module(f"{__name__}.{module}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return list(__all__)
