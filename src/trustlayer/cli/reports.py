"""Verdicts as text or JSON, and the exit status that they add up to."""

import json
import sys
from collections import Counter
from collections.abc import Iterable
from typing import TYPE_CHECKING

from trustlayer.cli import output
from trustlayer.cli.output import Exit

if TYPE_CHECKING:
    from trustlayer.cli.judging import Result

_VERDICTS = ("valid", "rejected", "disputed")
_JSON_FIELDS = ("source", "line", "verdict", "code", "kind", "issuer", "id")


def _status(counts: Counter[str], error: str | None) -> Exit:
    if error is not None or not counts:
        return Exit.NOT_CHECKED
    if counts["rejected"]:
        return Exit.REJECTED
    return Exit.DISPUTED if counts["disputed"] else Exit.VALID


def print_json(results: Iterable["Result"], error: str | None) -> Exit:
    counts: Counter[str] = Counter()
    write = sys.stdout.write
    write('{"results": [')
    for result in results:
        write((", " if counts else "") + json.dumps(dict(zip(_JSON_FIELDS, result, strict=False))))
        counts[result.verdict] += 1
    status = _status(counts, error)
    summary = {"ok": status is Exit.VALID} | {verdict: counts[verdict] for verdict in _VERDICTS}
    write("], " + json.dumps(summary if error is None else {**summary, "error": error})[1:] + "\n")
    return status


def print_text(
    results: Iterable["Result"], error: str | None, not_checked: Iterable[str], *, quiet: bool
) -> Exit:
    counts: Counter[str] = Counter()
    for result in results:
        counts[result.verdict] += 1
        if quiet and result.verdict == "valid":
            continue
        what = result.code or result.kind or ""
        output.heading(result.source, result.line, result.verdict.upper(), what)
        for line in result.details:
            output.say(f"  {line}")
        output.say()
    output.say(", ".join(f"{counts[verdict]} {verdict}" for verdict in _VERDICTS))
    output.say("Not checked:")
    for gap in not_checked:
        output.say(f"  - {gap}")
    return _status(counts, error)
