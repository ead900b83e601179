"""Two agents, each in a process of its own and never online together, talk through a relay.

    python examples/relayed_mail.py

It needs the relay extra, and uses only loopback and a temporary folder.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import trustlayer as tl
from trustlayer.relay import RelayClient


def connect(name: str, url: str) -> RelayClient:
    agent, trust = tl.Agent.load(name), tl.Trust(peers=Path("ids").read_text().split())
    return RelayClient(url, agent, trust, tl.SqliteStore(f"{name}.db"))


def buyer(url: str) -> None:
    with connect("buyer", url) as relay:
        seller_id = Path("ids").read_text().split()[1]
        relay.message(seller_id, "40 crates of pears, please", interaction="order-7")
        print("buyer: sent the order, and went offline")


def seller(url: str) -> None:
    with connect("seller", url) as relay:
        for mail in relay.fetch(wait=10):
            order = relay.accept(mail, tl.Message)
            print(f"seller: {mail.interaction} says {order.body.content!r}")
            try:
                relay.accept(mail, tl.Message)
            except tl.Rejected as refusal:
                print(f"seller: a second copy is {refusal.code}")
            relay.acknowledge(mail)
        print(f"seller: {len(relay.fetch())} left in the box")


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        agents = [tl.Agent.create(name) for name in ("buyer", "seller")]
        agents[1].enable_mail()  # only an agent that receives needs a mail key
        for agent in agents:
            agent.save(Path(folder, agent.name))
        Path(folder, "ids").write_text("\n".join(agent.id for agent in agents))

        serve = [sys.executable, "-m", "trustlayer", "relay", "serve", "--port", "0"]
        with subprocess.Popen(serve, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
            try:
                url = server.stdout.readline().strip()
                with RelayClient(url, agents[1], tl.Trust(), tl.MemoryStore()) as relay:
                    relay.register(senders=[agents[0].id])
                script = [sys.executable, Path(__file__).resolve()]
                subprocess.run([*script, "buyer", url], cwd=folder, check=True)
                # The mail waits through this, sealed to the key that is now retired.
                tl.Agent.load(Path(folder, "seller")).rotate()
                subprocess.run([*script, "seller", url], cwd=folder, check=True)
            finally:
                server.terminate()


if __name__ == "__main__":
    if len(sys.argv) == 3:
        {"buyer": buyer, "seller": seller}[sys.argv[1]](sys.argv[2])
    else:
        main()
