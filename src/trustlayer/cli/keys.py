"""Open the agent and the keys that a command names."""

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

import click

from trustlayer.agent import Agent
from trustlayer.cli.inputs import read_file
from trustlayer.keystore.importing import KEY_FILE_BYTES, PassphraseNeeded, load_key
from trustlayer.keystore.signers import Signer

T = TypeVar("T")

PASSPHRASE_VARIABLE = "TRUSTLAYER_PASSPHRASE"  # noqa: S105

root_key_option = click.option(
    "--root-key",
    metavar="FILE",
    help=f"A root key kept elsewhere (PEM, OpenSSH or JWK), or - for standard input. "
    f"Its passphrase is asked for, or taken from ${PASSPHRASE_VARIABLE}.",
)


def open_agent(folder: str, root_key: str | None = None) -> Agent:
    return Agent.load(folder, root=open_root(root_key))


def open_root(path: str | None) -> Signer | None:
    if path is None:
        return None
    # An error about a missing file would print the key that was pasted in place of its name.
    if not os.path.lexists(path) and ("PRIVATE KEY" in path or "{" in path or len(path) > 200):
        raise ValueError("--root-key takes a file; to give the key itself, pipe it to --root-key -")
    source = read_file(path, KEY_FILE_BYTES) if path == "-" else Path(path)
    return _unlocked("the root key", lambda passphrase: load_key(source, passphrase))


def _unlocked(what: str, attempt: Callable[[str | None], T]) -> T:
    try:
        return attempt(os.environ.get(PASSPHRASE_VARIABLE))
    except PassphraseNeeded as error:
        if not (sys.stdin and sys.stdin.isatty()):
            raise ValueError(f"{error}: set {PASSPHRASE_VARIABLE}, or use a terminal") from None
    return attempt(click.prompt(f"Passphrase for {what}", hide_input=True, err=True))
