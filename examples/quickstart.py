"""The main job: delegate, call, accept once, receipt. Then six things that must be refused.

Usage: python examples/quickstart.py [FOLDER]

It writes FOLDER/trust.toml and FOLDER/receipts (default: demo), for `trustlayer verify`.
"""

import sys
import tempfile
from pathlib import Path

import trustlayer as tl

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo")
(folder / "receipts").mkdir(parents=True, exist_ok=True)

owner, worker, files = (tl.Agent.create(name) for name in ("owner", "worker", "files"))
(folder / "trust.toml").write_text(
    f'[agents.owner]\nid = "{owner.id}"\nroot = true\n'
    'scope.read_file.path = { under = "/data" }\n\n'
    f'[agents.worker]\nid = "{worker.id}"\n\n'
    f'[agents.files]\nid = "{files.id}"\n'
)
grant = owner.delegate(worker.id, {"read_file": {"path": tl.Under("/data/reports")}})


def read(path, **options):
    return worker.call(files.id, "read_file", {"path": path}, grant=grant, **options)


def save(name, envelope):
    (folder / "receipts" / name).write_text(f"{envelope}\n")


def refuse(gate, what, call, expected):
    try:
        gate.accept(call, tl.Call)
    except tl.Rejected as refusal:
        print(f"refused  {what:26} {refusal.code}")
        if refusal.code == expected:
            return refusal
    sys.exit(f"{what} should have been refused as {expected}")


# A real service keeps its store for good. These agents live for one run, and so does theirs.
with tempfile.TemporaryDirectory() as scratch, tl.SqliteStore(Path(scratch, "gate.db")) as store:
    gate = tl.Verifier(files.id, tl.load_trust(folder / "trust.toml"), store)

    call = read("/data/reports/q3.txt", id="job-1")
    request = gate.accept(call, tl.Call)
    print(f"allowed  {request.body.action} {request.body.args['path']}")
    save("allowed.tl", files.receipt(request, "success", result=b"Q3 revenue: 4.2M"))

    refuse(gate, "a replay", call, "replayed")

    tampered = bytes(read("/data/reports/q3.txt")).replace(b"q3.txt", b"q4.txt")
    refuse(gate, "a tampered call", tampered, "bad-signature")

    refusal = refuse(gate, "a path outside the grant", read("/data/hr/pay.csv"), "out-of-scope")
    save("denied.tl", files.deny(refusal))

    # The trust file gives the owner /data, and nobody can grant more than they have.
    everything = owner.delegate(worker.id, {"read_file": {"path": tl.Under("/")}})
    widened = worker.call(files.id, "read_file", {"path": "/etc/passwd"}, grant=everything)
    refuse(gate, "a widened scope", widened, "scope-widened")

    refuse(gate, "a reused id", read("/data/reports/q4.txt", id="job-1"), "id-conflict")

    signed_with_old_key = read("/data/reports/q4.txt")
    gate.learn(worker.rotate())
    refuse(gate, "a retired key", signed_with_old_key, "key-retired")

    request = gate.accept(read("/data/reports/q4.txt"), tl.Call)
    print(f"allowed  {request.body.action} {request.body.args['path']}, with the new key")
