"""Adapters for protocols and frameworks. Each imports its own extra, and none is imported here."""
