"""The second pass: a verdict for each envelope, and for the input as a whole."""

import json
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from hashlib import sha256
from typing import Any, NamedTuple

from trustlayer.checks.cache import ProofCache
from trustlayer.checks.form import label, read
from trustlayer.checks.kinds import UPDATES
from trustlayer.checks.updates import facts_in_update
from trustlayer.checks.verified import Verified, certify
from trustlayer.cli.describe import Describer
from trustlayer.cli.inputs import SPOOL_BYTES
from trustlayer.cli.survey import kind_of
from trustlayer.errors import Code, Disputed, Rejected
from trustlayer.reader import Found

Check = Callable[[bytes], Verified[Any]]


class Result(NamedTuple):
    source: str
    line: int
    verdict: str
    code: str | None
    kind: str | None
    issuer: str | None
    id: str | None
    details: list[str]
    slot: int = 0  # stands for the issuer, audience and id together; 0 where none is claimed
    intent: int = 0


class Judge:
    """`check` judges an envelope. Those of a kind that is `passed_over` go to `apply` instead."""

    def __init__(
        self,
        check: Check,
        apply: Check,
        passed_over: frozenset[str],
        describer: Describer,
        *,
        describe_valid: bool,
    ) -> None:
        self._check, self._apply, self._passed_over = check, apply, passed_over
        self._describer, self._describe_valid = describer, describe_valid

    def __call__(self, source: str, found: Found) -> Result:
        line, data = found
        try:
            if isinstance(data, Rejected):
                raise data
            is_update = kind_of(data) in self._passed_over
            verified = self._apply(data) if is_update else self._check(data)
        except Disputed as error:
            details = [
                self._describer.with_names(error.hint),
                *self._describer.lines(error.evidence),
            ]
            return _result(source, line, "disputed", error.code, error.evidence, details)
        except Rejected as error:
            details = [self._describer.with_names(error.hint)]
            return Result(source, line, "rejected", error.code, *error.label[:3], details)
        details = self._describer.lines(verified) if self._describe_valid else []
        if is_update:
            details.append("applied as an update: it is authentic, and nothing more was checked")
        return _result(source, line, "valid", None, verified, details)


def _result(
    source: str, line: int, verdict: str, code: str | None, view: Verified[Any], details: list[str]
) -> Result:
    slot = intent = 0
    if view.kind not in UPDATES:
        name = f"{view.issuer} {view.audience} {view.id}".encode()
        slot, intent = int.from_bytes(sha256(name).digest()[:14]), int.from_bytes(view.intent[:22])
    return Result(
        source, line, verdict, code, view.kind, view.issuer, view.id, details, slot, intent
    )


def authentic_update(data: bytes) -> Verified[Any]:
    """An update applies whoever sent it, so in an audit it has only to be authentic."""
    reading = read(data, UPDATES, {})
    try:
        facts_in_update(reading, ProofCache())
    except Rejected as error:
        error.label = label(reading.top)
        raise
    return certify(reading.top)


class Results:
    """Verdicts held back until the last is in, since a later envelope can fail an earlier one."""

    def __init__(self, cleanup: ExitStack) -> None:
        self._spool = cleanup.enter_context(tempfile.SpooledTemporaryFile(SPOOL_BYTES))  # noqa: SIM115
        self._recent: list[Result] = []
        self._intents: dict[int, int] = {}
        self._conflicts: set[int] = set()

    def add(self, result: Result) -> None:
        if result.slot and self._intents.setdefault(result.slot, result.intent) != result.intent:
            self._conflicts.add(result.slot)
        self._recent.append(result)
        if len(self._recent) == 500:
            self._spool.write(json.dumps(self._recent).encode() + b"\n")
            self._recent = []

    def __iter__(self) -> Iterator[Result]:
        self._spool.seek(0)
        for line in self._spool:
            yield from (self._final(Result(*row)) for row in json.loads(line))
        yield from map(self._final, self._recent)

    def _final(self, result: Result) -> Result:
        if result.slot not in self._conflicts:
            return result
        why = "another envelope here has the same issuer, audience and id, and says something else"
        return result._replace(verdict="rejected", code=Code.ID_CONFLICT, details=[why])
