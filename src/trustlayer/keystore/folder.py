"""An agent's folder: `agent.json` has the signing key and its credential, `root.pem` the root."""

import errno
import json
from pathlib import Path
from typing import NamedTuple

from trustlayer.display import printable
from trustlayer.guards import files
from trustlayer.guards.encodings import decode_text
from trustlayer.keystore.importing import KEY_FILE_BYTES, load_key, parse_key
from trustlayer.keystore.signers import LocalKey, Signer

FORMAT = 1
AGENT_FILE = "agent.json"
ROOT_FILE = "root.pem"


class Saved(NamedTuple):
    key: Signer
    credential: str


def holds_agent(folder: Path) -> bool:
    return (folder / AGENT_FILE).exists()


def read_agent(folder: Path) -> Saved:
    path = folder / AGENT_FILE
    if not path.is_file():
        raise FileNotFoundError(
            errno.ENOENT, "no agent is saved here (trustlayer init makes one)", str(folder)
        )
    files.require_private(folder, folder.stat().st_mode)
    data, mode = files.read_with_mode(path, KEY_FILE_BYTES)
    files.require_private(path, mode)
    if (root := folder / ROOT_FILE).exists():
        files.require_private(root, root.stat().st_mode)
    try:
        return _parse(data)
    except ValueError as error:
        raise ValueError(f"{printable(str(path))}: {error}") from None


def _parse(data: bytes) -> Saved:
    try:
        fields = json.loads(decode_text(data))
    except (ValueError, RecursionError):
        fields = None
    match fields:
        case {"format": int(newer)} if newer > FORMAT:
            raise ValueError(f"it has format {newer}, from a newer release; upgrade trustlayer")
        case {"format": 1, "key": str(key), "credential": str(credential)}:
            return Saved(parse_key(key, None), credential)
    raise ValueError("it is damaged; restore it from a backup")


def read_root(folder: Path) -> Signer | None:
    path = folder / ROOT_FILE
    return load_key(path) if path.exists() else None


def claim_empty(folder: Path) -> None:
    """Make sure that nothing is there to overwrite. The caller holds the folder's lock."""
    if any(folder.iterdir()):
        fault = "holds an agent" if holds_agent(folder) else "is not empty"
        raise FileExistsError(errno.EEXIST, f"the folder {fault}; choose a new one", str(folder))
    folder.chmod(0o700)


def require_saveable(key: Signer) -> LocalKey:
    if not isinstance(key, LocalKey):
        raise ValueError("the signing key lives outside this process, so it cannot be saved")
    if key.protected:
        raise ValueError("the signing key came with a passphrase, and is not saved without one")
    return key


def write_agent(folder: Path, key: Signer, credential: str) -> None:
    # One file, so that no crash can leave a key beside another key's credential.
    key = require_saveable(key)
    fields = {"format": FORMAT, "credential": credential, "key": key.pem().decode()}
    files.write_atomically(folder / AGENT_FILE, json.dumps(fields, indent=2).encode() + b"\n")


def write_root(folder: Path, root: Signer | None) -> None:
    if isinstance(root, LocalKey) and not root.protected and not (folder / ROOT_FILE).exists():
        files.write_atomically(folder / ROOT_FILE, root.pem())
