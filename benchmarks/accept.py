"""Time `accept` from wire bytes beside its peers and the signature floor, in one run.

Every check is on, with a MemoryStore. The workloads take turns, so drift hits all alike.
"""

import platform

import trustlayer as tl

from peers import BODY, PEERS, measure


def message_trustlayer(n):
    sender, service = tl.Agent.create("sender"), tl.Agent.create("service")
    gate = tl.Verifier(service.id, tl.Trust(peers=[sender.id]), tl.MemoryStore())
    gate.accept(sender.message(service.id, BODY), tl.Message)
    messages = [bytes(sender.message(service.id, BODY)) for _ in range(n)]
    return (lambda data: gate.accept(data, tl.Message)), messages


def sign_trustlayer(n):
    sender, to = tl.Agent.create("sender"), tl.Agent.create("service").id
    return (lambda _: sender.message(to, BODY)), range(n)


def call_trustlayer(n):
    """Three links that the verifier has seen before."""
    *agents, service = (tl.Agent.create(str(i)) for i in range(5))
    gate = tl.Verifier(service.id, tl.Trust(roots=[agents[0].id]), tl.MemoryStore())
    grant = None
    for hop, path in enumerate(["/data", "/data/reports", "/data/reports/2026"]):
        scope = {"read_file": {"path": tl.Under(path)}}
        grant = agents[hop].delegate(agents[hop + 1].id, scope, parent=grant, depth=2 - hop)

    def call(i):
        args = {"path": f"/data/reports/2026/{i}.txt"}
        return bytes(agents[3].call(service.id, "read_file", args, grant=grant))

    gate.accept(call(-1), tl.Call)
    return (lambda data: gate.accept(data, tl.Call)), [call(i) for i in range(n)]


MUST_BEAT = {
    "message_trustlayer": ["message_pyjwt", "message_joserfc"],
    "call_trustlayer": ["call_tenuo", "call_biscuit"],
}

if __name__ == "__main__":
    ours = {f.__name__: f for f in (message_trustlayer, sign_trustlayer, call_trustlayer)}
    figures = measure(dict(sorted((PEERS | ours).items())), rounds=15)
    print(f"Python {platform.python_version()}, {platform.machine()}")
    for name, micros in figures.items():
        print(f"{name:20} {micros:7.1f} us  {micros / figures['floor_libsodium']:5.2f} x floor")
    for name, rivals in MUST_BEAT.items():
        for rival in rivals:
            ratio = figures[name] / figures[rival]
            print(f"{name} takes {ratio:.2f} x {rival}: {'met' if ratio < 1 else 'MISSED'}")
