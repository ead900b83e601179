"""Step 6: chains, scopes, constraints, approvals and budgets."""

from hashlib import sha256

from .forger import (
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

ANY = {"type": "any"}


def rules(**args):
    return {"pay": {"type": "args", "args": args}}


def up_to(most, **more):
    return rules(n={"type": "range", "min": 0, "max": most, **more})


def link(scope=None, by=owner, to=worker, parent=None, claims=None, **body):
    body = {"scope": scope or up_to(50), "depth": 0 if parent else 1, **body}
    body |= {"parent": parent.digest} if parent else {}
    claims = {"aud": to.id, "exp": T + 7200, **(claims or {})}
    return by.sign("delegation", body, on=[parent] if parent else [], **claims)


GRANT = link()


def child(scope=None, parent=GRANT, **options):
    return link(scope, parent=parent, **{"by": worker, "to": helper, **options})


def call(grant=GRANT, args=None, by=worker, action="pay", on=(), body=None, **claims):
    body = {"action": action, "args": {"n": 5} if args is None else args, **(body or {})}
    body |= {"grant": grant.digest} if grant else {}
    on = [*on, grant] if grant else on
    return by.sign("call", body, on=on, **{"aud": files.id, **claims})


def chain_of(length):
    last = link(depth=20)
    for n in range(1, length):
        last = child(parent=last, to=worker, depth=20 - n)
    return last


def chains():
    good, second, widened, out = call(), child(), "scope-widened", "out-of-scope"
    yield accept("a call", good, "valid")
    yield accept("a root calls without a grant", call(None, by=owner), "valid")
    yield accept("a peer calls without a grant", call(None, by=judge), "untrusted")
    yield accept("a peer's grant", call(link(by=judge)), "untrusted")
    yield accept("strangers grant nothing", call(link(by=stranger)), "untrusted", strangers=True)
    yield accept("two links", call(second, by=helper), "valid")
    yield accept("eight links", call(chain_of(8)), "valid")
    yield accept("nine links", call(chain_of(9)), "too-large")
    yield accept("somebody else's grant", call(by=helper), "broken-chain")
    yield accept("a link by a non-holder", call(child(by=stranger), by=helper), "broken-chain")
    yield accept("a forged link", call(GRANT.spoiled), "bad-signature")
    yield accept("a forged link in a broken chain", call(GRANT.spoiled, by=helper), "broken-chain")
    absent = good.but(proofs=tuple(p for p in good.proofs if p != GRANT.bare))
    yield accept("an absent grant", absent, "missing-proof")
    yield accept("proofs out of order", good.but(proofs=good.proofs[::-1]), "malformed")
    nested = sorted(bytes(GRANT) if p == GRANT.bare else p for p in good.proofs)
    yield accept("a proof with proofs", good.but(proofs=nested), "malformed")
    words = owner.sign("message", {"content": "you may pay"}, aud=worker.id)
    yield accept("a message as a grant", call(words), "wrong-kind")
    yield accept("an unknown restriction", call(link(region="eu")), "unsupported")
    yield accept("an expired link", call(link(claims={"exp": T})), "expired")
    yield accept("a link before its nbf", call(link(nbf=T + 61)), "not-yet-valid")
    yield accept("another action", call(action="read"), out)
    yield accept("an unlisted argument", call(args={"n": 5, "m": 1}), out)
    yield accept("an absent argument", call(args={}), out)
    yield accept("another service", call(link(services=[judge.id])), out)
    yield accept("the holder's version", call(link(holder_version="1")), "valid")
    yield accept("another holder version", call(link(holder_version="2")), out)
    yield accept("a pattern", call(link({"fs/*": ANY}), action="fs/a/b"), "valid")
    yield accept("beside a pattern", call(link({"fs/*": ANY}), action="fsx"), out)
    yield accept("overlapping actions", call(link({"*": ANY, "pay": ANY})), "malformed")
    reading = {"root_actions": {owner.id: ["read"]}}
    yield accept("a grant beyond the root's scope", good, widened, **reading)
    yield accept("a root's call beyond its scope", call(None, by=owner), out, **reading)
    yield accept("a delegation, however long", link(to=files), "valid")
    yield audit("a child", second, "valid")
    yield audit("a wider child", child(up_to(51)), widened)
    yield audit("a child as deep", child(depth=1), widened)
    yield audit("a child that lasts longer", child(claims={"exp": T + 7201}), widened)
    yield audit("a child without nbf", child(parent=link(nbf=T)), widened)
    yield audit("a child without services", child(parent=link(services=[files.id])), widened)
    yield accept("a small call under a wider child", call(child(up_to(51)), by=helper), widened)

    yield accept("a revoked grant", good, "revoked", owner.revoke(GRANT, iat=T + 30))
    yield accept("under a revoked link", call(second, by=helper), "revoked", owner.revoke(GRANT))
    yield accept("above a revoked link", good, "valid", worker.revoke(second))
    yield audit("a revocation from above", owner.revoke(second), "valid")
    yield audit("a revocation by the holder", worker.revoke(GRANT), "broken-chain")
    yield accept("the issuer rotated", good, "key-retired", owner.rotated(T).credential)
    yield accept("the holder rotated", call(by=worker.rotated(T)), "valid")
    yield accept("the issuer's key was stolen", good, "key-revoked", owner.stolen())
    yield accept("the issuer's key expired", call(link(by=Party("owner", exp=T))), "key-expired")

    once, purse = link(uses=1, services=[files.id]), link(up_to(9, total=9), services=[files.id])
    shared = child(parent=once, uses=1, services=[files.id])
    yield accept("the one use", call(once), "valid")
    yield accept("a second use", call(once, id="b"), "budget-exhausted", call(once))
    yield accept("a use by a child", call(shared, by=helper), "budget-exhausted", call(once))
    yield accept("up to the total", call(purse, {"n": 4}), "valid", call(purse))
    yield accept("over the total", call(purse, id="b"), "budget-exhausted", call(purse))
    yield accept("uses without a service", call(link(uses=1)), "malformed")
    yield accept("a retry under another grant", call(once, id="a"), "duplicate", call(id="a"))
    yield accept(
        "an id for other arguments", call(args={"n": 6}, id="a"), "id-conflict", call(id="a")
    )

    rule = {"actions": ["pay"], "approvers": sorted([judge.id, worker.id]), "threshold": 1}
    guarded, needed = link(approvals=[rule]), "approval-required"

    def approval(by=judge, n=5, **claims):
        asked = {"action": "pay", "args": {"n": n}}
        intent = canonical(["trustlayer.v1.intent", "call", worker.id, files.id, "a", asked])
        return by.sign("approval", {"intent": sha256(intent).digest()}, aud=files.id, **claims)

    def approved(by):
        return call(guarded, id="a", on=[by], body={"approvals": [by.digest]})

    yield audit("an approval", approval(), "valid")
    yield audit("a stranger's approval", approval(stranger), "untrusted")
    yield accept("approved", approved(approval()), "valid")
    yield accept("not approved", call(guarded), needed)
    yield accept("approved for another amount", approved(approval(n=6)), needed)
    yield accept("approved by the caller", approved(approval(worker)), needed)
    yield accept("approved by somebody unlisted", approved(approval(owner)), needed)
    yield accept("an expired approval", approved(approval(exp=T)), "expired")
    yield audit("a child without the rule", child(parent=guarded), widened)


def kind(type, **fields):
    return {"type": type, **fields}


SMALL = kind("range", min=1, max=5)
# A constraint, the values that it allows and refuses, and a narrower and a wider child.
CONSTRAINTS = [
    (kind("one_of", values=[5, "a"]), [5.0, "a"], ["5", "A"], kind("range", min=5, max=5), SMALL),
    (SMALL, [1, 5.0], [5.5, True, "3"], kind("one_of", values=[2]), kind("range", min=1)),
    (kind("text", prefix="a", max_length=2), ["a\U0001f600"], ["abc", "b", 1],
     kind("text", prefix="ab", max_length=2), kind("text", prefix="a")),
    (kind("under", path="/a"), ["/a", "/a/./b//c"], ["/ab", "/a/../b", "a/b", "//a", "/a/b\\c"],
     kind("under", path="/a/b"), kind("under", path="/")),
    (kind("url", url="https://*.example.com/a"), ["HTTPS://x.Example.com:443/a/b?c"],
     ["https://example.com/a", "https://x.example.com/a/%2e%2e/b", "https://u@x.example.com/a"],
     kind("url", url="https://x.example.com/a/b"), kind("url", url="https://*.example.com")),
    (kind("email", domain="example.com"), ["a.b@EXAMPLE.com"],
     ["a@x.example.com", "-a@example.com"],
     kind("one_of", values=["a@example.com"]), kind("email", domain="example.org")),
    (kind("cidr", network="192.0.2.0/24"), ["192.0.2.255"], ["192.0.3.0", "192.0.2.01"],
     kind("cidr", network="192.0.2.128/25"), kind("cidr", network="192.0.2.0/23")),
    (kind("command", words=["git", "log"]), [["git", "log", "-1"]], [["git"], "git log"],
     kind("command", words=["git", "log", "-1"]), kind("command", words=["git"])),
    (kind("each", of=SMALL, max_items=2), [[], [1, 2]], [[1, 2, 3], [6]],
     kind("each", of=ANY, max_items=0), kind("each", of=SMALL)),
    (kind("fields", fields={"a": SMALL}), [{"a": 1}], [{}, {"a": 1, "b": 1}],
     kind("one_of", values=[{"a": 1}]), kind("fields", fields={"a": ANY})),
    (kind("any_of", options=[SMALL, kind("range", min=5, max=9)]), [1, 9], [10],
     SMALL, kind("range", min=1, max=9)),  # sound, but the subset test does not see it
    (kind("maybe", of=SMALL), [1], [None], SMALL, kind("maybe", of=ANY)),
]  # fmt: skip


def constraints():
    for constraint, allowed, refused, narrower, wider in CONSTRAINTS:
        name, grant = constraint["type"], link(rules(n=constraint))
        for values, expected in ((allowed, "valid"), (refused, "out-of-scope")):
            for value in values:
                yield accept(f"{name}: {value!a}", call(grant, {"n": value}), expected)
        yield audit(f"{name}: narrower", child(rules(n=narrower), grant), "valid")
        yield audit(f"{name}: wider", child(rules(n=wider), grant), "scope-widened")
    yield accept("maybe: absent", call(link(rules(n=kind("maybe", of=SMALL))), {}), "valid")
    for name, constraint, expected in [
        ("an unknown type", kind("regex", pattern="."), "unsupported"),
        ("an unknown field", kind("range", step=2), "unsupported"),
        ("a null bound", kind("range", min=None), "malformed"),
        ("min above max", kind("range", min=2, max=1), "malformed"),
        ("a path with a final slash", kind("under", path="/a/"), "malformed"),
        ("a URL with its default port", kind("url", url="https://example.com:443"), "malformed"),
        ("a network with host bits", kind("cidr", network="192.0.2.1/24"), "malformed"),
        ("17 options", kind("any_of", options=[SMALL] * 17), "malformed"),
    ]:
        yield audit(name, link(rules(n=constraint)), expected)
