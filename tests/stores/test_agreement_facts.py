"""Moves and events are kept as facts, which every store must hold."""

import trustlayer as tl
from trustlayer import negotiation, outcomes

from support import outcome


def test_an_amendment_and_a_cancellation_reach_every_verifier(place):
    w = place.world()
    listed = w.trust.plus(peers=[w.worker.id])
    terms = {"parties": {w.worker.id: "0", w.files.id: "0"}, "actions": ["read_file"]}
    terms |= {"purpose": "p", "category": "c", "outcome": "o", "retention_days": 1}
    terms |= {"deadline": w.clock.now + 60}
    moves = [negotiation.offer(w.worker, terms)]

    def deal():
        return negotiation.review(moves, listed, at=w.clock.now)

    moves.append(negotiation.accept(w.files, deal()))
    old = deal()
    assert w.accept(w.call(agreement=old)) == "ok"
    moves.append(negotiation.amend(w.files, old, terms))
    moves.append(negotiation.accept(w.worker, deal()))
    assert outcome(w.verifier().accept, w.call(agreement=deal()), tl.Call) == "ok"
    assert w.accept(w.call(agreement=old)) == "revoked"
    w.verifier().learn(negotiation.cancel(w.worker, deal()))
    assert w.accept(w.call(agreement=deal())) == "revoked"


def test_an_events_id_keeps_its_first_content(place):
    w = place.world()
    if place.kind in ("redis", "valkey"):
        w.store.begin(outcomes.EventLog.AUDIENCE)

    def add(content):
        event = outcomes.event(w.files, bytes(32), "claim", content, id="e1")
        return outcomes.EventLog(w.store).add(tl.audit(event, outcomes.Event, w.trust))

    assert (add("a"), add("a"), outcome(add, "b")) == (True, False, "id-conflict")
