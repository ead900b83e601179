"""A scope: which actions are allowed, each with the rules for its arguments."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from itertools import pairwise
from typing import Any, TypeAlias

from trustlayer.delegation.arguments import Arguments, naming_part
from trustlayer.delegation.catalogue import read_constraint, split_type
from trustlayer.delegation.constraints import (
    Anything,
    Constraint,
    Maybe,
    Range,
    require_fields,
    require_text,
    total_of,
)
from trustlayer.display import name, quote
from trustlayer.errors import Code, Rejected

Entry: TypeAlias = Anything | Arguments
ScopeLike: TypeAlias = Mapping[str, Any] | Iterable[str]


class Scope(Mapping[str, Entry]):
    """An immutable mapping from `action`, `prefix/*` or `*` to what its arguments may be."""

    def __init__(self, written: ScopeLike) -> None:
        if isinstance(written, str | bytes) or not isinstance(written, Iterable):
            raise TypeError('a scope is a dict, or a list of action names such as ["search"]')
        if not isinstance(written, Mapping):
            written = dict.fromkeys(written, Anything())
        if not written:
            raise ValueError("a scope needs at least one action")
        self._entries = {action: _entry(action, rules) for action, rules in written.items()}
        self._prefixes = sorted(action[:-1] for action in self._entries if action.endswith("*"))
        self._require_no_overlap()
        # Each (action, argument, limit) that a store must sum.
        self.totals = tuple(
            (action, argument, total)
            for action, entry in self._entries.items()
            if isinstance(entry, Arguments)
            for argument, rule in entry.items()
            if (total := total_of(rule)) is not None
        )

    def _require_no_overlap(self) -> None:
        # Otherwise two verifiers could pick different entries for one call.
        ordered = sorted(self._entries, key=lambda a: (a.removesuffix("*"), not a.endswith("*")))
        for first, second in pairwise(ordered):
            if first.endswith("*") and second.startswith(first[:-1]):
                raise ValueError(f"the actions {name(first)} and {name(second)} overlap")

    def __getitem__(self, action: str) -> Entry:
        return self._entries[action]

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)

    def __hash__(self) -> int:
        return hash(frozenset(self._entries.items()))

    def __repr__(self) -> str:
        return repr(self._entries)

    def entry_for(self, action: str) -> Entry | None:
        """The entry that governs an action, or every action that a pattern stands for."""
        entry = self._entries.get(action)
        if entry is None:
            # Prefixes never overlap, so only the nearest one before the action can match.
            at = bisect_right(self._prefixes, action.removesuffix("*"))
            if at and action.startswith(self._prefixes[at - 1]):
                return self._entries[self._prefixes[at - 1] + "*"]
        return entry

    def refusal(self, action: str, args: dict[str, Any]) -> str | None:
        """Why this scope does not allow a call, or None if it does."""
        entry = self.entry_for(action)
        if entry is None:
            return f"action {name(action)} is not among {quote(list(self))}"
        if isinstance(entry, Anything) or entry.allows(args):
            return None
        return f"{name(action)}: {entry.fault(args)}"

    def widening(self, child: "Scope") -> str | None:
        """How `child` allows more than this scope, or None if it lies within it."""
        for action, theirs in child._entries.items():
            ours = self.entry_for(action)
            if ours is None:
                return f"action {name(action)} is not among {quote(list(self))}"
            if isinstance(ours, Anything):
                continue
            if isinstance(theirs, Anything):
                return f"{name(action)}: its arguments are restricted, and would be anything"
            if fault := ours.widening(theirs):
                return f"{name(action)}: {fault}"
        return None

    def with_totals_of(self, parent: "Scope") -> "Scope":
        """This scope, with the parent's total in each range that has none."""
        entries: dict[str, Any] = dict(self._entries)
        for action, argument, total in parent.totals:
            entry = entries.get(action)
            if isinstance(entry, Mapping) and argument in entry:
                entries[action] = {**entry, argument: _with_total(entry[argument], total)}
        return Scope(entries)

    def to_wire(self) -> dict[str, Any]:
        return {
            action: entry.to_wire()
            if isinstance(entry, Anything)
            else {"type": "args", "args": entry.to_wire()}
            for action, entry in self._entries.items()
        }

    @classmethod
    def from_wire(cls, wire: Any) -> "Scope":
        """Raises `Rejected` for what is unknown, and ValueError for what is wrong."""
        if type(wire) is not dict:
            raise ValueError("expected a map of actions")
        try:
            return cls({action: _read_entry(action, entry) for action, entry in wire.items()})
        except TypeError as error:
            raise ValueError(error) from None


def _entry(action: object, rules: object) -> Entry:
    action = require_text(action, "an action's name")
    with naming_part(action):
        is_pattern = action == "*" or action.endswith("/*")
        if not action or action.count("*") != is_pattern:
            raise ValueError('an action is an exact name, "prefix/*" or "*"')
        if isinstance(rules, Anything):
            return rules
        if not isinstance(rules, Mapping):
            raise TypeError("expected a dict of arguments, or Anything()")
        if is_pattern:
            raise ValueError("a pattern cannot restrict arguments; name each action")
        return rules if isinstance(rules, Arguments) else Arguments(rules)


def _read_entry(action: str, wire: Any) -> Entry:
    with naming_part(action):
        tag, fields = split_type(wire)
        if tag not in ("any", "args"):
            raise Rejected(Code.UNSUPPORTED, f"unknown type {quote(tag)}")
        require_fields(fields, ("args",) if tag == "args" else ())
        if tag == "any":
            return Anything()
        if type(fields.get("args")) is not dict:
            raise ValueError("expected a map of arguments")
        return Arguments(fields["args"], read_constraint)


def _with_total(rule: Constraint, total: int) -> Constraint:
    if isinstance(rule, Maybe):
        return Maybe(_with_total(rule.of, total))
    return replace(rule, total=total) if isinstance(rule, Range) and rule.total is None else rule
