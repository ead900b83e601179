"""What went into the saved files. The tests build the same envelopes again, to ask about them."""

from hashlib import sha256

import trustlayer as tl
from trustlayer import outcomes, relay
from trustlayer.relay.protocol import audience_of

from .authority import GRANT, call, link, up_to
from .forger import T, files, helper, judge, owner, seed_of, text_of, worker
from .records import about, receipt, response
from .spellings import message

PASSPHRASE = "test cl\u00e9"
TRUST = tl.Trust([owner.id], [files.id, judge.id, helper.id])
AUDIENCES = (files.id, outcomes.EventLog.AUDIENCE)
RELAY_URL = "https://relay.example"

PURSE = link(up_to(9, total=9), uses=3, services=[files.id])
SPENDING, ENTRY = call(PURSE, id="a"), (files.id, worker.id, "a")
RECEIPT = receipt(SPENDING)
LEARNED = (owner.revoke(GRANT), judge.stolen(), helper.rotated(T).credential, response("cancel"))
ENTRIES = (RECEIPT, about("countersignature", RECEIPT), message(), judge.stolen())


def clock():
    return T


def verifier(store):
    return tl.Verifier(files.id, TRUST, store, clock=clock)


def begin(store):
    for audience in AUDIENCES:
        store.begin(audience)


def event(content, id="e"):
    body = {"interaction": SPENDING.digest, "type": "claim", "content": content}
    return tl.audit(bytes(files.sign("event", body, id=id)), outcomes.Event, TRUST)


def root_of(entries):
    """The Merkle Tree Hash of RFC 9162."""
    if len(entries) == 1:
        return sha256(b"\0" + bytes(entries[0])).digest()
    half = 1 << (len(entries) - 1).bit_length() - 1
    return sha256(b"\1" + root_of(entries[:half]) + root_of(entries[half:])).digest()


def checkpoint(size, entries=ENTRIES):
    body = {"ledger": "main", "size": size, "root": root_of(entries[:size])}
    return tl.audit(bytes(files.sign("checkpoint", body)), tl.Checkpoint, TRUST)


def letter(to):
    return text_of(message(files, aud=to))


def sealed_letter(credential, to):
    sender = tl.Verifier(files.id, tl.Trust(peers=[to]), tl.MemoryStore(), clock=clock)
    return relay.seal_mail(letter(to), credential, sender)


def open_relay(database):
    secrets = relay.RelaySecrets("tlrs_" + seed_of("relay").hex())
    return relay.Relay(RELAY_URL, database, secrets, tl.Trust(strangers=True), clock=clock)


def ask(service, agent, **content):
    return service.answer(service.admit(agent.message(audience_of(RELAY_URL), content), "test"))


def ask_for_grant(service, party, recipient, **claims):
    content = {"op": "grant", "recipient": recipient, "interaction": "default", "ttl": 60}
    request = message(party, {"content": content}, aud=audience_of(RELAY_URL), **claims)
    return service.answer(service.admit(bytes(request), "test"))
