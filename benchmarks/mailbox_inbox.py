"""Time reading an inbox among few threads and among many. Every message is really sent.

Usage: python benchmarks/mailbox_inbox.py [THREADS]    (default: 10000)
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from trustlayer.mailbox import Mail, Mailbox, Office, views

OPEN = 25
FEW = 100


def fill(office, root, threads):
    """The reader's mailbox, with its open threads spread evenly among the closed ones."""
    boxes = []
    for name in ("api", "web"):
        (root / name).mkdir(exist_ok=True)
        boxes.append(Mailbox(office, office.enrol(root / name), "agent"))
    api, web = boxes
    kept = {threads * number // OPEN for number in range(OPEN)}
    for number in range(threads):
        ref = api.send("web", f"Question {number}", kind="question").mail.ref
        if number not in kept:
            web.reply(ref, kind="close")
    return web


def seconds(read):
    start = time.perf_counter()
    page = read()
    elapsed = time.perf_counter() - start
    if len(page.items) + page.more != OPEN or not all(isinstance(i, Mail) for i in page.items):
        raise SystemExit("the page is wrong")
    return elapsed


def main(threads):
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        with Office(root / "few") as small, Office(root / "many") as large:
            boxes = fill(small, root, FEW), fill(large, root, threads)
            for name in ("inbox", "open_threads"):
                rounds = [[seconds(getattr(box, name)) for box in boxes] for _ in range(200)]
                few, many = map(statistics.median, zip(*rounds, strict=True))
                print(
                    f"{name}: {few * 1e3:.1f} ms among {FEW} threads, "
                    f"{many * 1e3:.1f} ms among {threads}, ratio {many / few:.2f}"
                )
            print("characters in a page:", *(len(views.inbox(box.inbox())) for box in boxes))


if __name__ == "__main__":
    main(max(FEW, int(sys.argv[1])) if len(sys.argv) > 1 else 10_000)
