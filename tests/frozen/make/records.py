"""Receipts and what rests on them, agreements, ledgers and feedback."""

from hashlib import sha256

from .authority import GRANT, call, link
from .forger import (
    DAY,
    Party,
    T,
    accept,
    audit,
    canonical,
    files,
    helper,
    judge,
    owner,
    stranger,
    worker,
)
from .spellings import message

LATER = T + 900 * DAY  # every credential has expired, and records still hold
CALL = call()


def receipt(request=CALL, by=files, claims=None, **body):
    body = {"request": request.digest, "accepted_at": T + 10, "outcome": "success", **body}
    claims = {"id": request.digest.hex(), "iat": T + 20, **(claims or {})}
    return by.sign("receipt", body, on=[request], **claims)


RECEIPT = receipt()


def saved(name, envelope, expected, *updates, **more):
    return audit(name, envelope, expected, *updates, **{"at": LATER, **more})


def about(kind, subject=RECEIPT, by=worker, iat=T + 30, on=(), **body):
    return by.sign(kind, {subject.kind: subject.digest, **body}, on=[subject, *on], iat=iat)


def receipts():
    good, result = RECEIPT, {"format": "jcs", "sha256": sha256(b"{}").digest()}
    yield saved("a receipt", good, "valid")
    yield saved("for a message", receipt(message()), "valid")
    yield saved("with a result", receipt(result=result | {"salted": True}), "valid")
    yield saved("with criteria", receipt(criteria={"a": True}, evidence={"log": result}), "valid")
    yield saved("salted is false", receipt(result=result | {"salted": False}), "malformed")
    yield saved("an unknown outcome", receipt(outcome="fine"), "malformed")
    yield saved("another id", receipt(claims={"id": "x"}), "malformed")
    yield saved("for a delegation", receipt(link(to=files)), "wrong-kind")
    yield saved("for a forged call", receipt(CALL.spoiled), "bad-signature")
    yield saved("by a stranger", good, "untrusted", peers=[])
    yield saved("for a stranger's message", receipt(message(stranger)), "untrusted")
    yield saved("by another peer", receipt(by=judge), "wrong-audience")
    yield saved("from the future", good, "not-yet-valid", at=T - 41)
    yield saved("signed before accepting", receipt(accepted_at=T + 21), "not-yet-valid")
    yield saved(
        "accepted too late", receipt(accepted_at=T + 300, claims={"iat": T + 300}), "expired"
    )
    yield saved("signed after the call expired", receipt(claims={"iat": T + DAY}), "valid")
    yield saved("for a call out of scope", receipt(call(args={"n": 51})), "out-of-scope")
    denied = receipt(call(None, by=stranger), outcome="denied", claims={"id": "x"})
    yield saved("a denial needs only an authentic request", denied, "valid", stranger.stolen())
    yield saved("its own key was stolen", good, "key-revoked", files.stolen(iat=T + DAY))
    yield saved("its own key retired that second", good, "valid", files.rotated(T + 20).credential)
    yield saved("its own key had retired", good, "key-retired", files.rotated(T + 19).credential)
    yield saved("its own key had expired", receipt(by=Party("files", exp=T + 20)), "key-expired")
    yield saved(
        "the caller's key was stolen", good, "disputed key-revoked", worker.stolen(iat=T + DAY)
    )
    yield saved("the root's key was stolen", good, "disputed key-revoked", owner.stolen())
    yield saved(
        "the caller had rotated", good, "disputed key-retired", worker.rotated(T + 9).credential
    )
    yield saved("the caller rotated that second", good, "valid", worker.rotated(T + 10).credential)
    yield saved(
        "the grant had been revoked", good, "disputed revoked", owner.revoke(GRANT, iat=T + 9)
    )
    yield saved("the grant was revoked that second", good, "valid", owner.revoke(GRANT, iat=T + 10))
    yield saved("a revocation by an outsider", good, "valid", stranger.revoke(GRANT))

    def event(by=files, **body):
        return by.sign("event", {"interaction": CALL.digest, "type": "claim", "content": 1, **body})

    yield saved("an event", event(), "valid")
    yield saved("a stranger's event", event(stranger), "untrusted")
    yield saved("a correction", event(type="correction", corrects=bytes(32)), "valid")
    yield saved("a correction of nothing", event(type="correction"), "malformed")
    yield saved("a claim that corrects", event(corrects=bytes(32)), "malformed")
    agreed, contest = about("countersignature"), about("contest", reason="late")
    yield saved("a countersignature", agreed, "valid")
    yield saved("countersigned by the service", about("countersignature", by=files), "untrusted")
    yield saved("countersigned by another peer", about("countersignature", by=judge), "untrusted")
    yield saved("countersigned with a stolen key", agreed, "key-revoked", worker.stolen())
    yield saved(
        "countersigned under a revoked grant", agreed, "disputed revoked", owner.revoke(GRANT)
    )
    yield saved("a contest", contest, "valid")
    yield saved("a contest outlives the service's key", contest, "valid", files.stolen())
    yield saved("a contest with no reason", about("contest", reason=""), "malformed")
    for name, by, expected in [("a party", files, "valid"), ("an outsider", judge, "untrusted")]:
        yield saved(
            f"resolved by {name}", about("resolution", contest, by, outcome="failure"), expected
        )

    tree = {"ledger": "main", "size": 1, "root": sha256(b"\0" + bytes(good)).digest()}
    checkpoint = files.sign("checkpoint", tree)
    yield saved("a checkpoint", checkpoint, "valid")
    yield saved("a stranger's checkpoint", stranger.sign("checkpoint", tree), "untrusted")
    yield saved(
        "a ledger with no name", files.sign("checkpoint", tree | {"ledger": ""}), "malformed"
    )
    yield saved("a witness", about("witness", checkpoint, judge), "valid", files.stolen())
    yield saved(
        "a witness of a stranger",
        about("witness", stranger.sign("checkpoint", tree), judge),
        "valid",
    )
    yield saved(
        "a witness of a forgery", about("witness", checkpoint.spoiled, judge), "bad-signature"
    )


TERMS = {
    "parties": {worker.id: "1", files.id: "1"},
    "purpose": "Pay an invoice",
    "category": "payments",
    "outcome": "It is paid",
    "actions": ["pay"],
    "deadline": T + 100,
    "retention_days": 30,
    "mediator": judge.id,
}


def proposal(by=worker, terms=None, **body):
    fields = {"move": "offer", "open_until": T + 5, "revision": 0, "round": 0}
    return by.sign("proposal", {**fields, "terms": TERMS | (terms or {}), **body})


OFFER = proposal()


def response(move="accept", to=OFFER, by=files, **claims):
    return by.sign("response", {"move": move, "answers": to.digest}, on=[to], **claims)


def bound(terms=OFFER, acceptance=None, grant=GRANT, **body):
    acceptance = acceptance or response(to=terms)
    body |= {"agreement": terms.digest, "acceptances": [acceptance.digest]}
    return call(grant, on=[acceptance, terms], body=body)


def agreements():
    cited, out = {"agreement": OFFER.digest, "answers": OFFER.digest}, "out-of-scope"
    yield saved("an offer", proposal(files), "valid")
    yield saved("a counter", proposal(files, move="counter", round=1, **cited), "valid")
    yield saved("an offer in round 1", proposal(files, round=1), "malformed")
    yield saved("an offer by no party", proposal(owner), "broken-chain")
    yield saved("a mediator who is a party", proposal(files, {"mediator": files.id}), "malformed")
    yield saved("an unknown term", proposal(files, {"price": 1}), "unsupported")
    yield saved("an acceptance", response(), "valid")
    yield saved("a late acceptance", response(iat=T + 5), "expired")
    yield saved("accepting one's own offer", response(to=proposal(files)), "broken-chain")
    yield saved("accepting a stolen key's offer", response(), "key-revoked", worker.stolen())
    yield saved("cancelling a stolen key's offer", response("cancel"), "valid", worker.stolen())
    yield accept("a bound call", bound(), "valid")
    yield accept("bound by a rejection", bound(acceptance=response("reject")), "broken-chain")
    yield accept("bound by an outsider", bound(acceptance=response(by=helper)), "broken-chain")
    yield accept(
        "bound, with no acceptances",
        call(on=[OFFER], body={"agreement": OFFER.digest}),
        "malformed",
    )
    yield accept("at the deadline", bound(), out, at=T + 100)
    yield accept("an action outside the terms", bound(proposal(terms={"actions": ["read"]})), out)
    yield accept("data outside the terms", bound(data=["health"]), out)
    yield accept("after a cancellation", bound(), "revoked", response("cancel"))
    amended = proposal(terms={"retention_days": 7}, move="amend", revision=1, **cited)
    yield accept("under amended terms", bound(amended), "valid", bound())
    yield accept("under the terms before", bound(), "revoked", bound(amended))
    done = receipt(bound())
    yield saved("a bound receipt", done, "valid", response("cancel", iat=T + 10))
    yield saved("cancelled before it", done, "disputed revoked", response("cancel", iat=T + 9))
    ruling = about("resolution", about("contest", done, reason="late"), judge, outcome="partial")
    yield saved("resolved by the mediator", ruling, "valid")

    def policy(by=owner, agent=worker):
        body = {"agent": agent.id, "categories": ["payments"], "actions": ["pay"]}
        return by.sign(
            "policy", body | {"max_retention_days": 30, "sensitive_words": []}, exp=T + DAY
        )

    yield audit("a policy", policy(), "valid")
    yield audit("a policy is judged now", policy(), "expired", at=T + DAY)
    yield audit("a peer's policy", policy(judge), "untrusted")
    yield audit("a policy for oneself", policy(agent=owner), "untrusted")


def feedback():
    ratings, salt = {"completion": 1.0, "scope": 0.5}, bytes(range(16))

    def commit(by=worker, sealer=worker):
        sealed = canonical(["trustlayer.v1.feedback", sealer.id, RECEIPT.digest, ratings, salt])
        return about("commitment", by=by, seal=sha256(sealed).digest(), reveal_by=T + DAY)

    def reveal(commitment, **changes):
        fields = {"ratings": ratings, "salt": salt, "commitment": commitment.digest, **changes}
        return about("feedback", on=[commitment], **fields)

    yield saved("open feedback", about("feedback", ratings=ratings), "valid")
    yield saved("feedback by the service", about("feedback", by=files, ratings=ratings), "valid")
    yield saved(
        "feedback by an outsider", about("feedback", by=judge, ratings=ratings), "untrusted"
    )
    own = receipt(message(files))
    yield saved("feedback on oneself", about("feedback", own, files, ratings=ratings), "untrusted")
    for rating in (1, -0.0, 1.5):
        yield saved(
            f"a rating of {rating}", about("feedback", ratings={"scope": rating}), "malformed"
        )
    yield saved("no ratings", about("feedback", ratings={}), "malformed")
    yield saved("a salt alone", about("feedback", ratings=ratings, salt=salt), "malformed")
    yield saved("a commitment", commit(), "valid")
    yield saved("a commitment by an outsider", commit(judge), "untrusted")
    yield saved("a reveal", reveal(commit()), "valid")
    yield saved("other ratings", reveal(commit(), ratings={"scope": 0.0}), "broken-chain")
    yield saved("a copied seal", reveal(commit(files), by=files), "broken-chain")
    yield saved("another's commitment", reveal(commit(files)), "broken-chain")
    yield saved("revealed before committing", reveal(commit(), iat=T + 29), "not-yet-valid")
    yield saved("revealed too late", reveal(commit(), iat=T + DAY), "expired")
    yield saved("consent", files.sign("consent", {"export": True}), "valid")
    yield saved("a stranger's consent", stranger.sign("consent", {"export": True}), "untrusted")
    yield saved("consent as a number", files.sign("consent", {"export": 1}), "malformed")
