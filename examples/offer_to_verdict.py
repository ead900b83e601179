"""From an offer to a CI verdict: agree, work, countersign, record, witness and verify.

Usage: python examples/offer_to_verdict.py [FOLDER]

It writes the evidence and the reports to FOLDER (default: demo/verdict).
"""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trustlayer as tl
from trustlayer import negotiation, outcomes
from trustlayer.ledger import Ledger, WitnessLog

folder = Path(sys.argv[1] if len(sys.argv) > 1 else "demo/verdict")
folder.mkdir(parents=True, exist_ok=True)

owner, buyer, seller, notary = map(tl.Agent.create, ("owner", "buyer", "seller", "notary"))
(folder / "trust.toml").write_text(
    f'[agents.owner]\nid = "{owner.id}"\nroot = true\n'
    + "".join(f'[agents.{a.name}]\nid = "{a.id}"\n' for a in (buyer, seller, notary))
)
trust = tl.load_trust(folder / "trust.toml")

# The two agents agree terms. These say what the work is; the authority is the owner's grant.
terms = {
    "parties": {buyer.id: buyer.version, seller.id: seller.version},
    "purpose": "Publish the manual in French",
    "category": "translation",
    "outcome": "A French text of each chapter",
    "criteria": {"complete": "Every page is translated"},
    "actions": ["translate"],
    "deadline": int(time.time()) + 3600,
    "retention_days": 30,
}
offer = negotiation.offer(buyer, terms)
acceptance = negotiation.accept(seller, negotiation.review([offer], trust))
deal = negotiation.review([offer, acceptance], trust)
scope = {"translate": {"chapter": tl.Text(), "pages": tl.Range(total=50)}}
grant = owner.delegate(buyer.id, scope, services=[seller.id])

# Real agents keep these three files for good. These agents live for one run, and so do theirs.
with (
    tempfile.TemporaryDirectory() as scratch,
    tl.SqliteStore(Path(scratch, "gate.db")) as store,
    Ledger(Path(scratch, "ledger.db"), name="translations") as ledger,
    WitnessLog(Path(scratch, "witnessed.db")) as witnessed,
):
    gate = tl.Verifier(seller.id, trust, store)
    for move in (offer, acceptance):
        ledger.append(move, trust)

    for chapter, pages in (("setup", 12), ("usage", 30)):
        args = {"chapter": chapter, "pages": pages}
        call = buyer.call(seller.id, "translate", args, grant=grant, agreement=deal)
        request = gate.accept(call, tl.Call)
        text = f"Chapitre {request.body.args['chapter']}\n".encode()
        receipt = seller.receipt(request, "success", result=text, criteria={"complete": True})
        ledger.append(receipt, trust)

        # The buyer countersigns only once it holds what the receipt names.
        audited = tl.audit(receipt, tl.Receipt, trust)
        if audited.body.result.matches(text):
            ledger.append(outcomes.countersign(buyer, audited), trust)
            (folder / f"{chapter}.fr.txt").write_bytes(text)

    checkpoint = tl.audit(ledger.checkpoint(owner), tl.Checkpoint, trust)
    (folder / "checkpoint.tl").write_text(f"{witnessed.witness(notary, checkpoint)}\n")
    lines = [f"{entry}\n" for entry in ledger.export()]

(folder / "export.tl").write_text("".join(lines))
(folder / "cut.tl").write_text("".join(lines[:-2]))


def ci(export, expected):
    command = (
        f"trustlayer verify {export}.tl --trust trust.toml --quiet --checkpoint checkpoint.tl "
        "--keeper owner --ledger translations --expect-outcome success --require-countersigned "
        f"--result setup.fr.txt --junit {export}.xml --html {export}.html"
    )
    print(f"$ {command}", flush=True)
    status = subprocess.run([sys.executable, "-m", *command.split()], cwd=folder).returncode
    print(f"exit status {status}\n")
    if status != expected:
        sys.exit(f"it should have been {expected}")


ci("export", 0)
ci("cut", 1)  # every envelope in it is valid, and the last job is gone
