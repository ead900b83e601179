"""Let your Signal notes to self, and nothing else, start a local agent under a short grant.

It is tested against a scripted child, and has not met a live account. See docs/guards.md.
"""

import argparse
import asyncio
import itertools
import json
import os
import signal
import sys
import tempfile
import time
import uuid
from contextlib import suppress
from subprocess import DEVNULL, PIPE

import trustlayer as tl
from trustlayer.guards import Quarantine, Refused, find_secrets, frame, same_sender
from trustlayer.guards.files import full_path, write_atomically

MARK = "[agent] "  # starts every reply, so that an echo is known even across a restart
FRESH = 600  # seconds for which a note may start a job
USES = 20
REPLY_CHARACTERS = 1900


def is_owner(owner, fields, prefix):
    """Judge `source` or `destination`, with its Number and Uuid. The bare one may hold either."""
    either = fields.get(prefix)
    expected = {
        "number": owner.number,
        "uuid": owner.uuid,
        "either": owner.number if str(either).startswith("+") else owner.uuid,
    }
    number, account = fields.get(f"{prefix}Number"), fields.get(f"{prefix}Uuid")
    return same_sender(expected, number=number, uuid=account, either=either)


def member(fields, name):
    value = fields.get(name) if isinstance(fields, dict) else None
    return value if isinstance(value, dict) else {}


def note_to_self(owner, envelope):
    """The owner's note in this envelope, or None."""
    # Whoever sent the envelope wrote all that is inside it, so the outside comes first.
    if not is_owner(owner, envelope, "source"):
        return None
    sync = member(envelope, "syncMessage")
    note = member(sync, "sentMessage")
    # What the owner sends to others is synced here too, perhaps with only a PNI for an address.
    if not is_owner(owner, note, "destination"):
        return None
    shared = (
        note.get("groupInfo"),
        note.get("storyContext"),
        sync.get("sentStoryMessage"),
        envelope.get("storyMessage"),
    )
    if any(part is not None for part in shared):
        return None
    match note.get("timestamp"), note.get("message"), note.get("attachments"):
        case int(), str() | None as text, list() | None if not (text or "").startswith(MARK):
            return note
    return None


class Gateway:
    def __init__(self, options):
        self.options, self.job, self.ids = options, None, itertools.count(1)
        self.signer, self.scope = tl.Agent.load(options.key), tl.load_scope(options.scope)
        self.grant(0)  # a wrong id or scope stops us now, and not at the first note
        self.quarantine = Quarantine(options.state / "quarantine")
        self.seen_file = options.state / "seen.json"
        try:
            self.seen = [int(stamp) for stamp in json.loads(self.seen_file.read_bytes())["seen"]]
        except FileNotFoundError:
            self.seen = []
        except (ValueError, TypeError, KeyError):
            raise ValueError(f"{self.seen_file} is damaged; wait {FRESH} s and delete it") from None

    def grant(self, stamp):
        """The note decides only that there is a grant. No word of it changes what that allows."""
        options = self.options
        return self.signer.delegate(
            options.agent,
            self.scope,
            ttl=options.timeout,
            services=[options.service],
            uses=USES,
            ext={"signal_timestamp": stamp},
        )

    async def serve(self):
        for stop in (signal.SIGTERM, signal.SIGINT):
            asyncio.get_running_loop().add_signal_handler(stop, asyncio.current_task().cancel)
        command = (self.options.signal_cli, "-a", self.options.number, "jsonRpc")
        self.child = await asyncio.create_subprocess_exec(
            *command, stdin=PIPE, stdout=PIPE, limit=2**20
        )
        try:
            while not self.child.stdout.at_eof():
                try:
                    event = json.loads(await self.child.stdout.readline())
                except (ValueError, RecursionError):  # too long, or not JSON
                    continue
                self.handle(event)
            return "signal-cli ended"
        except asyncio.CancelledError:
            return 0
        finally:
            if self.job:
                self.job.cancel()
                await asyncio.wait([self.job])
            with suppress(ProcessLookupError):
                self.child.terminate()
            await self.child.wait()

    def handle(self, event):
        if member(event, "error"):
            print("signal-cli could not send a reply", file=sys.stderr)
        note = note_to_self(self.options, member(member(event, "params"), "envelope"))
        if note is None or event.get("method") != "receive" or note["timestamp"] in self.seen:
            return
        text, stamp = (note.get("message") or "").strip(), note["timestamp"]
        attachments = note.get("attachments") or []
        if not text and not attachments:  # a reaction or the like
            return
        now = int(time.time() * 1000)
        if abs(now - stamp) > FRESH * 1000:
            self.reply("That note is too old to act on. Send it again.")
            return
        # Saved before acting: a crash may lose a note, but never runs one twice.
        self.seen = [old for old in self.seen if now - old <= 2000 * FRESH] + [stamp]
        write_atomically(self.seen_file, json.dumps({"seen": self.seen}).encode())
        self.obey(text, stamp, [held for held in map(self.hold, attachments) if held])

    def obey(self, text, stamp, held):
        busy = self.job is not None and not self.job.done()
        if text.lower() == "/status":
            self.reply("Busy." if busy else "Idle.")
        elif text.lower() == "/cancel":
            self.reply("Cancelled." if busy and self.job.cancel() else "Idle.")
        elif text and busy:
            self.reply("Busy, so that was not started. Send it again later, or /cancel.")
        elif text:
            files = "\n".join(f"{file.name} {file.digest}" for file in held)
            task = {
                "prompt": text,
                "grant": str(self.grant(stamp)),
                "attachments": frame(files, source="the names of held files") if held else None,
            }
            self.job = asyncio.create_task(self.work(task))

    def hold(self, attachment):
        match attachment:
            case {"id": str(stored)}:
                name = str(attachment.get("filename") or stored)
                try:
                    held = self.quarantine.admit(stored, within=self.options.attachments, name=name)
                except Refused as refusal:
                    self.reply(f"An attachment was refused: {refusal.code}.")
                else:
                    self.reply(f"Held in quarantine: {held.name} {held.digest}")
                    return held
            case _:
                self.reply("An attachment was refused: it has no id.")
        return None

    async def work(self, task):
        # An exception's own text may quote the command line, and so a key. Ours never do.
        try:
            self.reply(await self.run_agent(task) or "Done.")
        except TimeoutError:
            self.reply(f"The agent was stopped after {self.options.timeout} s.")
        except OSError:
            self.reply("The agent could not be started.")

    async def run_agent(self, task):
        with tempfile.TemporaryFile() as question, tempfile.TemporaryFile() as answer:
            question.write(json.dumps(task).encode())  # not an argument, which any user can list
            question.seek(0)
            agent = await asyncio.create_subprocess_exec(
                *self.options.command,
                stdin=question,
                stdout=answer,
                stderr=DEVNULL,
                start_new_session=True,
            )
            try:
                status = await asyncio.wait_for(agent.wait(), self.options.timeout)
            finally:
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(agent.pid, signal.SIGKILL)  # with whatever it started
                await agent.wait()
            answer.seek(0)
            text = answer.read(64_000).decode("utf-8", "replace").strip()
            return f"The agent failed with status {status}." if status else text

    def reply(self, text):
        if findings := find_secrets(text):  # before the cut, which could leave half a key
            text = f"The reply was withheld: it holds a secret ({findings[0].rule})."
        if len(text) > REPLY_CHARACTERS:
            text = text[:REPLY_CHARACTERS] + " (cut short)"
        params = {"noteToSelf": True, "message": MARK + text}
        request = {"jsonrpc": "2.0", "id": next(self.ids), "method": "send", "params": params}
        self.child.stdin.write(json.dumps(request).encode() + b"\n")


def phone_number(text):
    if not (text.isascii() and text.startswith("+") and text[1:].isdigit()):
        raise argparse.ArgumentTypeError("expected + and digits, with no spaces")
    return text


def account_uuid(text):
    return str(uuid.UUID(text))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--number", required=True, type=phone_number, help="the account's number")
    add("--uuid", required=True, type=account_uuid, help="the account's UUID (its ACI)")
    add("--as", dest="key", required=True, help="the folder of the agent that signs grants")
    add("--agent", required=True, help="the id of the agent that gets them")
    add("--service", required=True, help="the id of the service where they hold")
    add("--scope", required=True, help="a scope file: all that a grant allows")
    add("--state", required=True, type=full_path, help="a folder for the gateway alone")
    add("--timeout", type=int, default=300, help="seconds for a job and for its grant")
    add("--signal-cli", default="signal-cli", help="the program")
    add("--attachments", default="~/.local/share/signal-cli/attachments", help="where it saves")
    add("command", nargs="+", help="after --, the agent: it reads JSON and prints its answer")
    try:
        sys.exit(asyncio.run(Gateway(parser.parse_args()).serve()))
    except (ValueError, OSError) as error:
        sys.exit(f"error: {error}")


if __name__ == "__main__":
    main()
