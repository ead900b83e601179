"""`trustlayer verify`."""

import sys
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from typing import Any

import click

from trustlayer.auditing import Auditor, When, inspect
from trustlayer.checks.kinds import KINDS, LIVE_KINDS, UPDATES
from trustlayer.checks.trust import Trust
from trustlayer.checks.verified import Verified
from trustlayer.cli import options, output, reports
from trustlayer.cli.describe import Describer
from trustlayer.cli.inputs import Source, found_in, gather
from trustlayer.cli.judging import Check, Judge, Results, authentic_update
from trustlayer.cli.survey import Survey, survey
from trustlayer.envelope.statement import Statement
from trustlayer.errors import Rejected, Unavailable
from trustlayer.reader import Found

_LONG_RUN = 1000  # envelopes, from which a progress bar is worth drawing


@click.command("verify")
@click.argument("paths", nargs=-1, required=True, metavar="PATH...")
@options.trust_options
@click.option("--kind", type=click.Choice(list(KINDS)), help="Reject any other kind.")
@click.option(
    "--at",
    type=options.TIME_OR_SIGNED,
    help="Judge as of Unix seconds or ISO 8601 with an offset, or as of each one's signing.",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.option("-q", "--quiet", is_flag=True, help="List only what is not valid.")
@click.option("--audience", type=options.ID, help="With --store: the service that accepts.")
@click.option("--store", metavar="URL", help="Accept each envelope once, recording it here.")
def verify_command(
    paths: tuple[str, ...],
    trust_file: str | None,
    roots: tuple[str, ...],
    peers: tuple[str, ...],
    kind: str | None,
    at: When,
    as_json: bool,
    quiet: bool,
    audience: str | None,
    store: str | None,
) -> int:
    """Check the envelopes in files, in folders (every .tl below) or on standard input (-).

    Without --store it audits, and writes nothing. Authentic credentials and revocations anywhere
    in the input apply to all of it.

    \b
    Exit status:
      0  at least one envelope, and all valid
      1  something was rejected
      2  it could not check
      3  nothing rejected, something disputed

    \b
    Examples:
      trustlayer verify receipts/ --trust trust.toml --kind receipt
      trustlayer verify old-message.tl --peer did:key:z6Mk... --at signed
      trustlayer verify call.tl --trust trust.toml --audience $files --store gate.db
    """
    if (audience is None) != (store is None):
        raise click.UsageError("--audience and --store go together")
    if store is not None and (at is not None or kind not in (None, *LIVE_KINDS)):
        raise click.UsageError("--store accepts live kinds, now; it takes no --at or other --kind")
    trust = options.chosen_trust(trust_file, roots, peers)
    expected = Statement if kind is None else KINDS[kind].body
    with ExitStack() as cleanup:
        sources = gather(paths, cleanup)
        found = survey(sources)
        passed_over = _passed_over(found, kind, accepting=store is not None)
        if audience is not None and store is not None:
            check, apply = _accepting(audience, trust, store, found.updates, expected, cleanup)
        else:
            auditor = Auditor(trust, at=at, updates=found.updates)
            check, apply = (lambda data: auditor.audit(data, expected)), authentic_update
        describer = Describer(trust.names)
        judge = Judge(check, apply, passed_over, describer, describe_valid=not (as_json or quiet))
        results, error = Results(cleanup), None
        try:
            for source, item in _with_progress(sources, found.kinds.total()):
                results.add(judge(source, item))
        except (Unavailable, OSError) as failure:  # what was accepted so far must still be told
            output.error(error := output.explain(failure))
        if as_json:
            return reports.print_json(results, error)
        return reports.print_text(results, error, _not_checked(found, store, error), quiet=quiet)


def _passed_over(found: Survey, kind: str | None, accepting: bool) -> frozenset[str]:
    updates = UPDATES - {kind}
    if not updates.issuperset(found.kinds):
        return updates
    if kind is not None:
        raise ValueError(f"no {kind} found: the input has only credentials and revocations")
    # With nothing to apply them to, they are the subject: a stranger's must not pass for valid.
    return updates if accepting else frozenset()


def _accepting(
    audience: str,
    trust: Trust,
    url: str,
    updates: list[bytes],
    expected: type[Statement],
    cleanup: ExitStack,
) -> tuple[Check, Check]:
    from trustlayer.stores import open_store
    from trustlayer.verifier import Verifier

    about_keys = [update for update in updates if inspect(update).body.signed_by_root()]
    trust = trust.plus(updates=about_keys)
    verifier = Verifier(audience, trust, cleanup.enter_context(open_store(url)))
    for update in set(updates).difference(about_keys):  # before any call, wherever they stand
        with suppress(Rejected):  # reported in its turn
            verifier.learn(update)

    def learn(data: bytes) -> Verified[Any]:
        verifier.learn(data)
        return authentic_update(data)

    return (lambda data: verifier.accept(data, expected)), learn


def _with_progress(sources: list[Source], count: int) -> Iterator[tuple[str, Found]]:
    items = ((source.name, item) for source in sources for item in found_in(source))
    if count < _LONG_RUN or not sys.stderr.isatty():
        yield from items
        return
    with click.progressbar(
        items, count, "Verifying", file=sys.stderr, show_pos=True, update_min_steps=100
    ) as bar:
        yield from bar


def _not_checked(found: Survey, store: str | None, error: str | None) -> Iterator[str]:
    if error is not None:
        yield "the rest of the input, because of the error"
    if store is None:
        yield "replays and budgets, which only a service's store knows"
        yield "rotations and revocations that are in neither the input nor the trust file"
    else:
        yield "rotations and revocations that the store has not learned"
    if found.kinds["receipt"]:
        yield "whether any receipt is missing, or a result matches its digest"
    yield "whether the signers' clocks and claims were true"
