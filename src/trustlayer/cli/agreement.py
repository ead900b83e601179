"""`trustlayer agreement`: every move, and what the moves add up to."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any, get_args

import click

from trustlayer import limits, negotiation
from trustlayer.agreements import acceptance
from trustlayer.agreements.policy import judge
from trustlayer.auditing import audit, inspect
from trustlayer.checks.agreements import question_in
from trustlayer.checks.kinds import LEARNED, UPDATES
from trustlayer.cli import dealing, options, output
from trustlayer.cli.dealing import paths_argument, reviewed, trust_of
from trustlayer.cli.describe import Describer
from trustlayer.cli.inputs import one_envelope, read_file
from trustlayer.cli.keys import open_agent
from trustlayer.cli.output import Exit
from trustlayer.cli.profile import whole_history
from trustlayer.delegation.arguments import naming
from trustlayer.delegation.bodies import Call
from trustlayer.display import moment
from trustlayer.envelope.wire import Envelope
from trustlayer.errors import Code, Rejected
from trustlayer.guards.encodings import decode_text
from trustlayer.negotiation import Agreement, Decision, Reason, Terms
from trustlayer.reputation.doubts import doubts
from trustlayer.reputation.records import Role
from trustlayer.stores import open_store
from trustlayer.terms_file import parse_terms
from trustlayer.trust_file import load_trust
from trustlayer.verifier import Verifier

_terms_option = click.option(
    "--terms", required=True, metavar="FILE", help="The whole of the new terms, in TOML or JSON."
)
_ttl_option = click.option(
    "--ttl", type=options.DURATION, default="1d", show_default=True, help="How long it is open."
)
_which_option = click.option(
    "--proposal", metavar="HEX", help="The start of its digest, if several are open."
)
_evidence_option = click.option(
    "--evidence",
    multiple=True,
    metavar="PATH",
    help="Receipts and feedback. No history, a new version or a poor record then needs a person.",
)
_reason_option = click.option("--reason", help="Why.")


@click.group("agreement")
def agreement_command() -> None:
    """Agree terms. Each move prints one envelope; keep an agreement's moves in one folder.

    \b
    Example:
      trustlayer agreement offer terms.toml --as buyer --trust trust.toml > deal/offer.tl
      trustlayer agreement accept deal --as seller --trust trust.toml > deal/accept.tl
      trustlayer agreement show deal --trust trust.toml
    """


@agreement_command.command("offer")
@click.argument("terms")
@options.as_option
@options.trust_file_option
@_ttl_option
def offer_command(terms: str, folder: str, trust_file: str | None, ttl: int) -> None:
    """Propose the terms in a TOML or JSON file. The trust file only gives names to ids.

    \b
    Example:
      trustlayer agreement offer terms.toml --as buyer --trust trust.toml > deal/offer.tl

    \b
    where terms.toml is:
      parties = { buyer = "0", seller = "0" }    # names or ids, and agent versions
      purpose = "Publish the manual in German"
      category = "translation"
      outcome = "A German manual"
      actions = ["translate"]
      deadline = 2040-07-01T12:00:00Z
      retention_days = 30
    """
    path = trust_file or os.environ.get(options.TRUST_VARIABLE)
    written = _terms(terms, load_trust(path).names if path else {})
    output.say(str(negotiation.offer(open_agent(folder), written, ttl=ttl)))


def _terms(path: str, names: Any) -> Terms:
    with naming(output.path_text(path)):
        return parse_terms(decode_text(read_file(path, limits.LIVE_BYTES)), names)


def _chosen(agreement: Agreement, start: str | None) -> bytes | None:
    if start is None:
        return None
    found = [p.digest for p in agreement.pending if p.digest.hex().startswith(start.lower())]
    if len(found) != 1:
        raise ValueError(f"--proposal fits {len(found)} open proposals; agreement show lists them")
    return found[0]


def _add_move(move: str, summary: str, example: str, *more: options.Decorator) -> None:
    def command(
        paths: tuple[str, ...], folder: str, trust_file: Any, roots: Any, peers: Any, **given: Any
    ) -> None:
        agent = open_agent(folder)
        trust = trust_of(agent, trust_file, roots, peers)
        agreement = reviewed(paths, trust)
        if "terms" in given:
            given["terms"] = _terms(given["terms"], trust.names)
        if "proposal" in given:
            given["proposal"] = _chosen(agreement, given["proposal"])
        output.say(str(getattr(negotiation, move)(agent, agreement, **given)))

    for decorate in reversed((paths_argument, options.as_option, options.trust_options, *more)):
        command = decorate(command)
    usage = f"trustlayer agreement {move} deal {example}--as seller --trust trust.toml"
    text = f"{summary}\n\nPATH holds the moves so far.\n\n\b\nExample:\n  {usage} > deal/{move}.tl"
    agreement_command.command(move, help=text)(command)


_NEW_TERMS = ("--terms new.toml ", _terms_option, _ttl_option)
_add_move("counter", "Answer an open proposal with other terms.", *_NEW_TERMS, _which_option)
_add_move("amend", "Propose new terms. The old hold until all accept.", *_NEW_TERMS)
_add_move("accept", "Sign the terms of an open proposal.", "", _which_option)
_add_move("reject", "Close an open proposal, even your own.", "", _which_option, _reason_option)
_add_move("cancel", "End the agreement. Each service must learn of it.", "", _reason_option)
_add_move("complete", "Say that the work is done. Every party must.", "", _reason_option)


@agreement_command.command("show")
@paths_argument
@options.trust_options
@click.option("--at", type=options.TIME, help="Judge as of this time.")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def show_command(paths: tuple[str, ...], at: int | None, as_json: bool, **trusted: Any) -> None:
    """Audit the moves in PATH, and print each agreement's state, terms and open proposals.

    \b
    Example:
      trustlayer agreement show deal --trust trust.toml
    """
    trust = trust_of(None, **trusted)
    found = dealing.all_among(list(dealing.envelopes_in(paths)), trust, at)
    if as_json:
        output.say(json.dumps({"agreements": [_as_json(agreement) for agreement in found]}))
        return
    for agreement in found:
        for line in _lines(agreement, Describer(trust.names, whole=True)):
            output.say(line)


def _lines(agreement: Agreement, describer: Describer) -> Iterator[str]:
    yield f"agreement {agreement.id.hex()[:16]}  {agreement.state.upper()}"
    if (terms := agreement.terms) is not None:
        yield from (f"  {line}" for line in describer.terms(terms))
    if agreement.completed_by:
        yield f"  called complete by {', '.join(map(describer.who, agreement.completed_by))}"
    for digest, proposer, proposal, waiting_for in agreement.pending:
        yield (
            f"  {proposal.move} {digest.hex()[:16]} by {describer.who(proposer)} waits for "
            f"{', '.join(map(describer.who, waiting_for))} until {moment(proposal.open_until)}"
        )
        yield from (f"    {line}" for line in describer.terms(proposal.terms))


def _as_json(agreement: Agreement) -> dict[str, Any]:
    terms = agreement.terms
    return {
        "id": agreement.id.hex(),
        "state": agreement.state,
        "parties": agreement.parties,
        "terms": terms and terms.model_dump(exclude_none=True),
        "completed_by": agreement.completed_by,
        "pending": [
            {
                "digest": digest.hex(),
                "move": proposal.move,
                "proposer": proposer,
                "open_until": proposal.open_until,
                "waiting_for": waiting_for,
                "terms": proposal.terms.model_dump(exclude_none=True),
            }
            for digest, proposer, proposal, waiting_for in agreement.pending
        ],
    }


@agreement_command.command("learn")
@paths_argument
@options.trust_options
@click.option("--audience", type=options.ID, required=True, help="The service.")
@click.option("--store", required=True, metavar="URL", help="The service's one store.")
def learn_command(paths: tuple[str, ...], audience: str, store: str, **trusted: Any) -> int:
    """Tell a service's store of moves, so that a cancellation or amendment binds later calls.

    \b
    Example:
      trustlayer agreement learn deal --audience $seller --store gate.db --trust trust.toml
    """
    damaged: list[Rejected] = []
    found = [item for item in dealing.envelopes_in(paths, damaged) if item[1].kind in LEARNED]
    for fault in damaged:
        output.error(str(fault), "rejected")
    if not found:
        raise ValueError("no move found")
    trust, refused = trust_of(None, **trusted), 0
    with open_store(store) as opened:
        verifier = Verifier(audience, trust, opened)
        for place, data in sorted(found, key=lambda item: _learning_order(item[1])):
            try:
                verifier.learn(data)
            except Rejected as error:  # one bad move must not keep a cancellation out
                output.error(str(dealing.at_place(place, error)), "rejected")
                refused += 1
    output.note(f"Learned {len(found) - refused} of {len(found)}.")
    return Exit.REJECTED if refused or damaged else Exit.VALID


def _learning_order(update: Envelope) -> tuple[bool, bool]:
    """Keys first and cancellations last: whether one counts can depend on the rest."""
    with suppress(Rejected):
        if update.kind not in UPDATES:
            return True, inspect(update).body.move == "cancel"
    return False, False


@agreement_command.command("decide")
@paths_argument
@click.option("--call", required=True, metavar="FILE", help="The call to judge.")
@click.option("--data", multiple=True, metavar="CLASS", help="A further class that it touches.")
@_evidence_option
@click.option("--about", metavar="NAME|ID", help="Whose record. By default, the call's audience.")
@options.trust_options
def decide_command(
    paths: tuple[str, ...],
    call: str,
    data: tuple[str, ...],
    evidence: tuple[str, ...],
    about: str | None,
    **trusted: Any,
) -> int:
    """Print allow, challenge or deny for a call, with every reason. Exits 0, 3 or 1.

    It records nothing, and is no licence to act.

    \b
    Example:
      trustlayer agreement decide deal --call call.tl --trust trust.toml
    """
    if about is not None and not evidence:
        raise click.UsageError("--about needs --evidence")
    trust = trust_of(None, **trusted)
    found, signed = list(dealing.envelopes_in(paths)), one_envelope(call)
    agreement, updates = dealing.one_among(found, trust), dealing.updates_in(found, moves=True)
    try:
        verified = audit(signed, Call, trust, updates=updates)
        decision = negotiation.decide(agreement, verified, data=data)
    except Rejected as error:  # a bound call is held to its own terms as it is verified
        decision = _refusal(error, agreement, signed, data)
    if evidence and decision.verdict != "deny" and (terms := agreement.terms) is not None:
        service = inspect(signed).audience
        party = service if about is None else options.agent_named(about, trust.names)
        if party not in terms.parties:
            raise ValueError(f"{party} is no party to the agreement")
        role: Role = "service" if party == service else "requester"
        history = whole_history(evidence, trust)
        profile = history.profile(party, terms.category, terms.parties[party], role=role)
        decision = Decision(decision.reasons + doubts(profile, terms))
    output.say(decision.verdict)
    for reason in decision.reasons:
        output.say(f"  {reason.rule}: {Describer(trust.names).with_names(reason.hint)}")
    return {"allow": Exit.VALID, "challenge": Exit.DISPUTED}.get(decision.verdict, Exit.REJECTED)


def _refusal(error: Rejected, agreement: Agreement, call: bytes, data: Sequence[str]) -> Decision:
    needs_person = error.code is Code.APPROVAL_REQUIRED
    reasons = [Reason(error.code, "challenge" if needs_person else "deny", error.hint)]
    # Otherwise a person would be asked to approve what no approval can allow.
    if needs_person or error.code in (Code.REVOKED, Code.OUT_OF_SCOPE):  # so it is authentic
        question = question_in(inspect(call)._signed, agreement.at)
        question = question._replace(data={*question.data, *data})
        more = judge(agreement.state, agreement.terms, question).reasons
        told = error.hint if error.code is Code.OUT_OF_SCOPE else ""
        reasons += (r for r in more if r.verdict == "deny" and r.hint not in told)
    return Decision(tuple(reasons))


@agreement_command.command("policy")
@options.as_option
@click.option("--for", "agent", type=options.ID, required=True, help="The agent that may accept.")
@click.option("--category", "categories", multiple=True, required=True, help="An approved one.")
@click.option("--allow", "actions", multiple=True, required=True, help="An approved action.")
@click.option(
    "--max-retention-days", type=int, default=acceptance.RETENTION_DAYS, show_default=True
)
@click.option("--word", "words", multiple=True, help="A further sensitive word.")
@click.option("--no-default-words", is_flag=True, help="Use only the words given with --word.")
@click.option("--ttl", type=options.DURATION, default="30d", show_default=True, help="Its life.")
def policy_command(
    folder: str, words: tuple[str, ...], no_default_words: bool, **rules: Any
) -> None:
    """As an owner, sign which offers an agent may accept by itself.

    \b
    Example:
      trustlayer agreement policy --as owner --for $seller \\
          --category translation --allow translate > policy.tl
    """
    words += () if no_default_words else acceptance.SENSITIVE_WORDS
    output.say(str(negotiation.sign_policy(open_agent(folder), sensitive_words=words, **rules)))


@agreement_command.command("auto-accept")
@paths_argument
@options.as_option
@options.trust_options
@click.option("--policy", metavar="FILE", help="The owner's policy. Without one, nothing passes.")
@_which_option
@_evidence_option
@click.option(
    "--role",
    type=click.Choice(get_args(Role)),
    help="The others' record as this. Default: service.",
)
def auto_accept_command(
    paths: tuple[str, ...],
    folder: str,
    policy: str | None,
    proposal: str | None,
    evidence: tuple[str, ...],
    role: Role | None,
    **trusted: Any,
) -> int:
    """Accept an open proposal if the owner's policy allows. Otherwise say why, and exit 3.

    \b
    Example:
      trustlayer agreement auto-accept deal --policy policy.tl \\
          --as seller --trust trust.toml > deal/accept.tl
    """
    if role is not None and not evidence:
        raise click.UsageError("--role needs --evidence")
    agent = open_agent(folder)
    trust = trust_of(agent, **trusted)
    agreement, signed = reviewed(paths, trust), None if policy is None else one_envelope(policy)
    which = _chosen(agreement, proposal)
    profile = None
    if evidence:
        terms = negotiation._open(agent, agreement, "accept", which).body.terms
        history = whole_history(evidence, trust)
        others = [
            history.profile(party, terms.category, version, role=role or "service")
            for party, version in sorted(terms.parties.items())
            if party != agent.id
        ]
        profile = next((one for one in others if doubts(one, terms)), None)
    accepted, reasons = negotiation.auto_accept(
        agent, agreement, signed, trust, proposal=which, profile=profile
    )
    if accepted is not None:
        output.say(str(accepted))
        return Exit.VALID
    output.note("pending: a person must decide")
    for reason in reasons:
        output.note(f"  {reason.rule}: {reason.hint}")
    return Exit.DISPUTED
