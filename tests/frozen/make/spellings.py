"""Step 1, for messages and credentials alike. Each vector is well signed and has one fault."""

import cbor2

from .forger import (
    DROP,
    P256_ORDER,
    Key,
    Party,
    T,
    accept,
    audit,
    did_of,
    files,
    owner,
    swap,
    text_of,
)

MARK = "64" + b"MARK".hex()
VALUES = {
    "valid": {
        "0": "00", "23": "17", "24": "1818", "256": "190100", "65536": "1a00010000",
        "2^32": "1b0000000100000000",
        "2^63-1": "1b7fffffffffffffff", "-2^63": "3b7fffffffffffffff",
        "1.0": "f93c00", "-0.0": "f98000", "the least 16-bit float": "f90001", "65504.0": "f97bff",
        "65536.0": "fa47800000", "2049.0": "fa45001000", "2^-25": "fa33000000",
        "0.1": "fb3fb999999999999a", "null, true and false": "83f6f5f4",
        "empty things": "84406080a0",
        "a byte order mark": "63efbbbf", "a NUL": "6100", "a noncharacter": "63efbfbf",
        "keys with the shorter first": "a2617a0062616100",
        "keys sorted by UTF-8 length": "a2627a7a0062c3a900",
        "keys sorted by UTF-8, not UTF-16": "a264efbfbf610064f090808000",
        "keys that normalise alike": "a262c3a9006365cc8100",
        "the key __proto__": "a1695f5f70726f746f5f5f00",
        "32 levels": "81" * 31 + "80",
    },
    "malformed": {
        "23 in two bytes": "1817", "255 in three bytes": "1900ff", "65535 in five": "1a0000ffff",
        "2^32-1 in nine bytes": "1b00000000ffffffff", "-1 in two bytes": "3800",
        "2^63": "1b8000000000000000", "-2^63-1": "3b8000000000000000",
        "1.0 in 32 bits": "fa3f800000", "1.0 in 64 bits": "fb3ff0000000000000",
        "-0.0 in 32 bits": "fa80000000", "65504.0 in 32 bits": "fa477fe000",
        "2^-24 in 32 bits": "fa33800000", "65536.0 in 64 bits": "fb40f0000000000000",
        "NaN": "f97e00", "infinity": "f97c00", "minus infinity in 32 bits": "faff800000",
        "undefined": "f7", "simple value 0": "e0", "false in two bytes": "f814",
        "simple value 32": "f820", "a break": "ff", "a reserved head": "1c",
        "a long text length": "780161", "a long bytes length": "580100",
        "a long list length": "980100", "a long map length": "b800",
        "indefinite text": "7f6161ff", "indefinite bytes": "5f4100ff",
        "an indefinite list": "9fff", "an indefinite map": "bfff",
        "a bignum": "c24101", "a date": "c100", "a shared value": "d81c80",
        "the self-describing tag": "d9d9f700", "tag 18": "d200",
        "invalid UTF-8": "61ff", "overlong UTF-8": "62c080", "a surrogate": "63eda080",
        "a code point past U+10FFFF": "64f4908080",
        "a repeated key": "a2616100616100", "unsorted keys": "a2616200616100",
        "keys in alphabetical order": "a262616100617a00",
        "keys sorted by code point count": "a262c3a900627a7a00",
        "an integer key": "a10000", "a bytes key": "a1416100", "a null key": "a1f600",
        "a list longer than the data": "9a7fffffff",
    },
    "too-large": {"33 levels": "81" * 32 + "80", "33 levels of maps": "a16161" * 32 + "a0"},
}  # fmt: skip

ED = b"\xed\x01" + bytes(range(32))
DIDS = {
    "malformed": {
        "a did of another method": "did:web:example.com",
        "a leading 1": owner.id.replace(":z", ":z1"),
        "a fragment": owner.id + "#key",
        "a final newline": owner.id + "\n",
        "an upper-case scheme": owner.id.replace("did", "DID"),
        "a digit outside base58": owner.id[:-1] + "0",
        "no digits": "did:key:z",
        "a key of 31 bytes": did_of(ED[:-1]),
        "a key of 33 bytes": did_of(ED + b"\0"),
        "a did that was cut short": owner.id[:-1],
        "a P-256 point that starts with 04": did_of(b"\x80\x24\x04" + bytes(32)),
        "1025 characters": "did:key:z" + "2" * 1016,
    },
    "unsupported": {"a secp256k1 key": did_of(b"\xe7\x01\x02" + bytes(range(32)))},
}


def message(by=owner, body=None, **claims):
    body = {"content": "hello"} if body is None else body
    return by.sign("message", body, **{"aud": files.id, **claims})


def credential(**changes):
    return Party("owner", **changes).credential


def _changes(kind):
    """Options for the signer, and the verdict on what it signs."""
    for expected, values in VALUES.items():
        for name, spelling in values.items():
            yield f"value: {name}", {"ext": {"x": "MARK"}, "spell": swap(MARK, spelling)}, expected
    for expected, dids in DIDS.items():
        for name, did in dids.items():
            yield f"iss: {name}", {"iss": did}, expected
    for name in ("iss", "id", "iat", "exp"):
        yield f"no {name}", {name: DROP}, "malformed"
        yield f"a null {name}", {name: None}, "malformed"
    for name, value in {"float": float(T), "text": str(T), "true": True, "negative": -1}.items():
        yield f"iat is {name}", {"iat": value}, "malformed"
    yield "an id of bytes", {"id": b"1"}, "malformed"
    yield "an empty id", {"id": ""}, "valid"
    yield "an id of 128 code points", {"id": "\U0001f600" * 128}, "valid"
    yield "an id of 129 code points", {"id": "a" * 129}, "too-large"
    yield "an empty ext", {"ext": {}}, "malformed"
    yield "a null ext", {"ext": None}, "malformed"
    yield "an unknown claim", {"sub": "x"}, "unsupported"
    yield "a claim named constructor", {"constructor": "x"}, "unsupported"
    yield "bytes after the claims", {"spell": lambda b: b + b"\0"}, "malformed"
    yield "claims cut short", {"spell": lambda b: b[:-1]}, "malformed"
    yield "claims in a list", {"spell": lambda b: b"\x81" + b}, "malformed"
    yield "empty claims", {"spell": lambda b: b""}, "malformed"
    yield "claims out of order", {"spell": _reversed}, "malformed"
    yield "a header out of order", {"spell_header": _reversed}, "malformed"
    yield "bytes after the header", {"spell_header": lambda b: b + b"\0"}, "malformed"
    yield "an empty header", {"spell_header": lambda b: b""}, "malformed"
    yield "a long algorithm", {"spell_header": swap("012703", "01380703")}, "malformed"
    yield "a long label", {"spell_header": swap("012703", "18012703")}, "malformed"
    yield "an algorithm in text", {"header": {1: "EdDSA"}}, "malformed"
    yield "no algorithm", {"header": {1: DROP}}, "malformed"
    yield "no content type", {"header": {3: DROP}}, "malformed"
    yield "a header over 256 bytes", {"header": {3: "x" * 256}}, "malformed"
    yield "a null header 4", {"header": {4: None}}, "malformed"
    yield "another algorithm", {"header": {1: -35}}, "unsupported"
    yield "a crit header", {"header": {2: [1]}}, "unsupported"
    yield "a header label in text", {"header": {"x": 1}}, "unsupported"
    for name, media in {
        "version 2": f"application/trustlayer.v2.{kind}+cbor",
        "an unknown kind": "application/trustlayer.v1.rumour+cbor",
        "a content type in upper case": f"Application/trustlayer.v1.{kind}+cbor",
        "a content type with a newline": f"application/trustlayer.v1.{kind}+cbor\n",
    }.items():
        yield name, {"header": {3: media}}, "unsupported"


def _reversed(encoded):
    return cbor2.dumps(dict(reversed(cbor2.loads(encoded).items())))


def _frames(good):
    data, header = bytes(good), cbor2.dumps(good.header)
    yield "the binary form", data, "valid"
    yield "no tag", data[1:], "malformed"
    yield "a long tag", b"\xd8\x12" + data[1:], "malformed"
    yield "the tag twice", b"\xd2" + data, "malformed"
    yield "a long frame length", b"\xd2\x98\x04" + data[2:], "malformed"
    yield "an indefinite frame", b"\xd2\x9f" + data[2:] + b"\xff", "malformed"
    yield "a fifth item", b"\xd2\x85" + data[2:] + b"\x40", "malformed"
    yield "a long header length", data.replace(header, b"\x59\x00" + header[1:], 1), "malformed"
    yield "a long signature length", data[:-66] + b"\x59\x00" + data[-65:], "malformed"
    yield "a newline after the binary form", data + b"\n", "malformed"
    yield "a frame cut short", data[:-1], "malformed"
    yield "a signature of 63 bytes", good.but(signature=good.signature[:63]), "malformed"
    yield "a signature of 65 bytes", good.but(signature=good.signature + b"\0"), "malformed"
    yield "an empty list of proofs", good.framed({"proofs": []}), "malformed"
    yield "null proofs", good.framed({"proofs": None}), "malformed"
    carried = {"proofs": list(good.proofs)} if good.proofs else {}
    yield "an unprotected label", good.framed({4: b"x", **carried}), "unsupported"
    yield "an unprotected name", good.framed({"x": 1, **carried}), "unsupported"
    spare = tuple(sorted([*good.proofs, files.credential.bare]))
    yield "a proof that nothing names", good.but(proofs=spare), "malformed"


def _texts(make):
    good = next(e for n in range(3) if len(bytes(e := make(id="~" * (7 + n)))) % 3 == 1)
    text = text_of(good)
    assert "-" in text or "_" in text
    yield "white space around the text", f" \t\v\f{text}\r\n", "valid"
    for name, changed in {
        "nothing": "",
        "the prefix alone": "tl1.",
        "no prefix": text[4:],
        "an upper-case prefix": "TL1." + text[4:],
        "padding": text + "==",
        "the standard alphabet": text.replace("-", "+").replace("_", "/"),
        "unused bits that are set": text[:-1] + chr(ord(text[-1]) + 1),
        "a line break inside": text[:64] + "\n" + text[64:],
        "a byte order mark": "\ufeff" + text,
        "a no-break space after": text + "\xa0",
        "a NUL after": text + "\0",
    }.items():
        yield f"text: {name}", changed, "malformed"


def _of(kind, make, judged):
    for name, options, expected in _changes(kind):
        yield judged(f"{kind}: {name}", make(**options), expected)
    for name, envelope, expected in (*_frames(make()), *_texts(make)):
        yield judged(f"{kind}: {name}", envelope, expected, kind=kind)


def high_s(envelope):
    r, s = envelope.signature[:32], int.from_bytes(envelope.signature[32:])
    return envelope.but(signature=r + (P256_ORDER - s).to_bytes(32))


def message_spellings():
    yield from _of("message", message, accept)
    good = message()
    proof = good.proofs[0]
    curved = Party("owner", key=Key("owner 1", p256=True))
    for name, envelope, expected in [
        ("no aud", message(aud=DROP), "malformed"),
        ("an aud that is no did", message(aud="files"), "malformed"),
        ("no nonce", message(nonce=DROP), "malformed"),
        ("a nonce of 15 bytes", message(nonce=bytes(15)), "malformed"),
        ("no content", message(body={}), "malformed"),
        ("null content", message(body={"content": None}), "valid"),
        ("a body that is a list", message(body=[]), "malformed"),
        ("an unknown body field", message(body={"content": 1, "scope": "*"}), "unsupported"),
        ("a citation", message(body={"content": 1, "reply_to": bytes(32)}), "valid"),
        ("a short citation", message(body={"content": 1, "reply_to": bytes(31)}), "malformed"),
        ("a null citation", message(body={"content": 1, "reply_to": None}), "malformed"),
        ("signed by the root key", message(by_root=True), "malformed"),
        ("a short header 4", message(header={4: bytes(31)}), "malformed"),
        ("no proof", good.but(proofs=()), "missing-proof"),
        ("a proof twice", good.but(proofs=(proof, proof)), "malformed"),
        ("a proof with a byte after it", good.but(proofs=(proof + b"\0",)), "malformed"),
        ("an ill-formed credential", message(Party("owner", ext={})), "malformed"),
        ("a high S", high_s(message(curved)), "malformed"),
    ]:
        yield accept(f"message: {name}", envelope, expected)


def credential_spellings():
    yield from _of("credential", credential, audit)
    for name, changes, expected in [
        ("an aud", {"aud": files.id}, "malformed"),
        ("a nonce", {"nonce": bytes(16)}, "malformed"),
        ("no key", {"body": {"key": DROP}}, "malformed"),
        ("a key that is no did", {"body": {"key": "x"}}, "malformed"),
        ("no name", {"body": {"name": DROP}}, "malformed"),
        ("an empty name and version", {"body": {"name": "", "agent_version": ""}}, "valid"),
        ("a version that is a number", {"body": {"agent_version": 1}}, "malformed"),
        ("key version 0", {"body": {"key_version": 0}}, "malformed"),
        ("key version 1.0", {"body": {"key_version": 1.0}}, "malformed"),
        ("key version true", {"body": {"key_version": True}}, "malformed"),
        ("an unknown body field", {"body": {"admin": True}}, "unsupported"),
        ("a null retires", {"body": {"retires": None}}, "malformed"),
        ("retires with no time", {"body": {"retires": {"below": 1}}}, "malformed"),
        ("more in retires", {"body": {"retires": {"below": 1, "at": 0, "x": 0}}}, "unsupported"),
    ]:
        yield audit(f"credential: {name}", credential(**changes), expected)
    body = cbor2.loads(owner.credential.claims)["body"]
    yield audit("credential: header 4", owner.sign("credential", body, exp=T + 1), "malformed")
    curved = Party("curved", root=Key("curved root", p256=True))
    yield audit("credential: a high S", high_s(curved.credential), "malformed", peers=[curved.id])
