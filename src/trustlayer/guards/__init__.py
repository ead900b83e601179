"""Defences for the edges of a program."""

from trustlayer.guards.redaction import Redact

__all__ = ["Redact"]
