"""Steps 2 to 5 and 7, on messages, credentials and revocations."""

from hashlib import sha512

from nacl import bindings

from .forger import (
    DAY,
    Key,
    Party,
    T,
    accept,
    audit,
    did_of,
    files,
    owner,
    seed_of,
    stranger,
    worker,
)
from .spellings import message

ED_ORDER = 2**252 + 27742317777372353535851937790883648493
ED_PRIME = 2**255 - 19
ORDER_8 = bytes.fromhex("26e8958fc2b227b045c3f489f2ef98f0d5dfac05d3c63339b13802886d53fc05")


def little(number):
    return number.to_bytes(32, "little")


def challenge(r, point, data):
    return int.from_bytes(sha512(r + point + data).digest(), "little") % ED_ORDER


class WeakKey:
    """A point of small order. R = B and S = 1 fit whenever the challenge is a multiple of 8."""

    algorithm = -8
    R = bindings.crypto_scalarmult_ed25519_base_noclamp(little(1))

    def __init__(self, point):
        self.point, self.id = point, did_of(b"\xed\x01" + point)

    def sign(self, data):
        return self.R + little(1)

    def fitting(self, make):
        tries = (make(id=str(n)) for n in range(1000))
        return next(e for e in tries if challenge(self.R, self.point, e.signed) % 8 == 0)


def _with_neutral_r(envelope, label):
    """The key's holder can satisfy the equation with R as the neutral point."""
    point = Key(label).private.public_key().public_bytes_raw()
    scalar = int.from_bytes(sha512(seed_of(label)).digest()[:32], "little") % 2**254 & ~7 | 2**254
    s = challenge(little(1), point, envelope.signed) * scalar % ED_ORDER
    return envelope.but(signature=little(1) + little(s))


def signatures():
    good, bad = message(), "bad-signature"
    curved = Party("curved", root=Key("curved root", p256=True), key=Key("curved 1", p256=True))
    mixed, peers = Party("owner", key=Key("owner 1", p256=True)), [curved.id]
    yield accept("Ed25519", good, "valid")
    yield accept("P-256 throughout", message(curved), "valid", peers=peers)
    yield accept("a P-256 key under an Ed25519 root", message(mixed), "valid")
    yield audit("a P-256 credential", curved.credential, "valid", peers=peers)
    yield accept("a changed signature", good.spoiled, bad)
    yield accept("a changed P-256 signature", message(mixed).spoiled, bad)
    yield accept("a P-256 signature of zeros", message(mixed).but(signature=bytes(64)), bad)
    yield accept("changed content", good.but(claims=good.claims.replace(b"hello", b"jello")), bad)
    yield accept("a forged credential", good.but(proofs=(owner.credential.spoiled.bare,)), bad)
    yield audit("a forged credential alone", owner.credential.spoiled, bad)
    yield accept("another agent's credential", message(stranger, iss=owner.id), bad)
    yield accept(
        "a credential by another root", message(Party("x", iss=owner.id), iss=owner.id), bad
    )
    yield accept("an algorithm that is not the key's", message(mixed, header={1: -8}), bad)
    yield accept("a bad signature comes before trust", message(stranger).spoiled, bad)
    s = int.from_bytes(good.signature[32:], "little")
    yield accept(
        "S plus the order", good.but(signature=good.signature[:32] + little(s + ED_ORDER)), bad
    )
    yield accept("an R of small order", _with_neutral_r(good, "owner 1"), bad)
    off_curve = {"key": did_of(b"\x80\x24\x02" + (1).to_bytes(32))}
    yield accept("a point off P-256", message(Party("owner", key=mixed.key, body=off_curve)), bad)
    for name, point in {
        "order 1": little(1),
        "order 2": little(ED_PRIME - 1),
        "order 4": little(0),
        "order 8": ORDER_8,
        "order 8, negated": ORDER_8[:-1] + b"\x85",
        "order 8, the other y": little(ED_PRIME - int.from_bytes(ORDER_8, "little")),
        "order 1, spelled p + 1": little(ED_PRIME + 1),
        "order 1, with the sign bit": little(1 + 2**255),
    }.items():
        weak = WeakKey(point)
        signer = Party("owner", key=weak)
        yield accept(
            f"a key of {name}", weak.fitting(lambda id, by=signer: message(by, id=id)), bad
        )
        own = weak.fitting(lambda id, root=weak: Party("weak", root=root, id=id).credential)
        yield audit(f"a root key of {name}", own, bad, peers=[weak.id])


def messages():
    good, long = message(), message(exp=T + 3601)
    yield accept("from a peer", message(files), "valid")
    yield accept("from a stranger", message(stranger), "untrusted")
    yield accept("from a stranger who is believed", message(stranger), "valid", strangers=True)
    yield accept("for another service", message(aud=worker.id), "wrong-audience")
    yield accept("trust comes before the audience", message(stranger, aud=worker.id), "untrusted")
    yield audit("an audit has no audience", message(aud=worker.id), "valid")
    yield accept("a call was asked for", good, "wrong-kind", ask="call")
    revocation = owner.stolen()
    misnamed = message(header={4: revocation.digest}).but(proofs=(revocation.bare,))
    yield accept("header 4 names a revocation", misnamed, "wrong-kind", carries=["revocation"])
    yield accept("60 s early", good, "valid", at=T - 60)
    yield accept("61 s early", good, "not-yet-valid", at=T - 61)
    yield accept("in its last second", good, "valid", at=T + 299)
    yield accept("at its exp", good, "expired", at=T + 300)
    yield audit("audited at its exp", good, "expired", at=T + 300)
    yield accept("exp before iat, within the skew", message(iat=T + 20, exp=T + 10), "valid")
    yield accept("an hour's life", message(exp=T + 3600), "valid")
    yield accept("a second over an hour", long, "lifetime-too-long")
    yield accept("expired comes before the lifetime", long, "expired", at=T + 3601)
    yield audit("an audit has no lifetime limit", long, "valid")
    yield accept("dated with its credential", message(Party("owner", iat=T)), "valid")
    yield accept("dated before its credential", message(Party("owner", iat=T + 1)), "key-expired")
    brief = message(Party("owner", exp=T + 10))
    yield accept("in its credential's last second", brief, "valid", at=T + 9)
    yield accept("at its credential's exp", brief, "key-expired", at=T + 10)
    yield accept(
        "dated at its credential's exp", message(Party("owner", exp=T)), "key-expired", at=T - 1
    )

    now, later = owner.rotated(T), owner.rotated(T + 1)
    yield accept("the new key", message(now), "valid", now.credential)
    yield accept("the old key at its retirement", good, "key-retired", now.credential)
    yield accept("the old key in its last second", good, "valid", later.credential)
    yield accept(
        "the earliest retirement holds", good, "key-retired", now.credential, later.credential
    )
    yield accept("another agent's rotation", good, "valid", files.rotated(T).credential)
    yield accept("a rotation learned from a message", good, "key-retired", message(now))
    lapsed = Party("owner", 2, body={"retires": {"below": 2, "at": T - 9}}, exp=T - 1)
    yield audit("an expired rotation still applies", good, "key-retired", lapsed.credential)
    own = Party("owner", body={"retires": {"below": 2, "at": T}})
    yield accept("under a credential that retires itself", message(own), "key-retired")
    yield accept("a stolen key", good, "key-revoked", owner.stolen(iat=T + 30))
    yield accept("another version was stolen", message(now), "valid", owner.stolen())
    yield accept(
        "theft comes before retirement", good, "key-revoked", now.credential, owner.stolen()
    )
    ended = owner.sign("revocation", {"agent": True}, by_root=True)
    yield audit("a revoked agent", message(now), "key-revoked", ended)

    first = message(id="a")
    yield accept("again", first, "replayed", first)
    yield accept(
        "a nonce again", message(id="b", nonce=bytes(16)), "replayed", message(nonce=bytes(16))
    )
    yield accept(
        "another issuer's nonce", message(files, nonce=bytes(16)), "valid", message(nonce=bytes(16))
    )
    yield accept("a retry", message(id="a", iat=T + 1), "duplicate", first)
    yield accept("ext is no part of the intent", message(id="a", ext={"x": 1}), "duplicate", first)
    yield accept(
        "an id for other content", message(body={"content": 2}, id="a"), "id-conflict", first
    )
    one, one_point_zero = (message(body={"content": n}, id="a") for n in (1, 1.0))
    yield accept("1.0 after 1", one_point_zero, "id-conflict", one)
    yield accept("another issuer's id", message(files, id="a"), "valid", first)

    mine = owner.credential
    yield audit("a credential", mine, "valid")
    yield audit("a stranger's credential", stranger.credential, "untrusted")
    yield audit("strangers covers only messages", stranger.credential, "untrusted", strangers=True)
    yield audit("a credential from the future", mine, "not-yet-valid", at=T - DAY - 61)
    yield audit("a credential within the skew", mine, "valid", at=T - DAY - 60)
    yield audit("an expired credential", mine, "expired", at=T + 365 * DAY)
    yield audit("a retired credential", mine, "key-retired", now.credential)
    yield audit("a stolen credential", mine, "key-revoked", owner.stolen())
    yield audit("a credential is not its own update", own.credential, "valid")

    yield audit("a key's revocation", revocation, "valid", at=T + 900 * DAY)
    yield audit("an agent's revocation", ended, "valid", ended)
    yield audit("a stranger's revocation", stranger.stolen(), "untrusted")
    yield audit("a revocation from the future", revocation, "not-yet-valid", at=T - 61)
    yield audit("a revocation with exp", owner.stolen(exp=T + 1), "malformed")
    yield audit(
        "a key's revocation by a key", owner.sign("revocation", {"key_version": 1}), "malformed"
    )
    for name, body in {
        "nothing": {},
        "no agent": {"agent": False},
        "two things": {"agent": True, "key_version": 1},
    }.items():
        yield audit(f"revoking {name}", owner.sign("revocation", body, by_root=True), "malformed")
