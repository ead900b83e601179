"""How the cost of appending and proving grows with a ledger, and verify's memory with its input.

Usage: python benchmarks/ledger.py [ENTRIES]
"""

import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import trustlayer as tl
from trustlayer.ledger import Ledger

LARGE = int(sys.argv[1]) if len(sys.argv) > 1 else 100_000
SMALL, SAMPLES = 1000, 200
PEAK = """import atexit, sys
atexit.register(lambda: print(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]))
from trustlayer.cli import main
main()"""

agent = tl.Agent.create("agent")
trust = tl.Trust(peers=[agent.id])
chance = random.Random(0)


def message():
    return agent.message(agent.id, "x" * 100)


def seconds(function, *args):
    start = time.perf_counter()
    function(*args)
    return time.perf_counter() - start


def peak_bytes(folder, ledger, size):
    with open(folder / "export.tl", "w") as file:
        file.writelines(f"{entry}\n" for entry in ledger.export(size))
    (folder / "cp.tl").write_text(str(agent.checkpoint(ledger.name, size, ledger.root(size))))
    args = ["verify", "export.tl", "-q", "--peer", agent.id, "--checkpoint", "cp.tl"]
    out = subprocess.check_output([sys.executable, "-c", PEAK, *args], cwd=folder)
    return int(out.split()[-1]) * 1024


with (
    tempfile.TemporaryDirectory() as scratch,
    Ledger(Path(scratch, "small.db")) as small,
    Ledger(Path(scratch, "large.db")) as large,
):
    for ledger, size in ((small, SMALL), (large, LARGE)):
        while ledger.size < size:
            ledger.extend([message() for _ in range(SMALL)], trust)
    work = {
        "append": lambda ledger, n: seconds(ledger.append, message(), trust),
        "inclusion proof": lambda ledger, n: seconds(ledger.prove, chance.randrange(n)),
        "consistency proof": lambda ledger, n: seconds(
            ledger.prove_consistency, chance.randrange(1, n)
        ),
    }
    print(f"Median time at {LARGE} entries, over that at {SMALL}:")
    for name, once in work.items():
        pairs = [(once(small, SMALL), once(large, LARGE)) for _ in range(SAMPLES)]
        at_small, at_large = map(statistics.median, zip(*pairs, strict=True))
        print(f"  {name:18} {at_large / at_small:.2f}")
    if sys.platform == "linux":
        half, whole = (peak_bytes(Path(scratch), large, n) for n in (LARGE // 2, LARGE))
        print(f"verify's peak memory, per further entry: {(whole - half) / (LARGE // 2):.0f} bytes")
