"""The life of an agent's keys: making, saving, loading and replacing them."""

import threading
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Self

from trustlayer.checks.signatures import require_signature
from trustlayer.envelope.statement import Signed
from trustlayer.envelope.wire import Envelope
from trustlayer.errors import Rejected
from trustlayer.guards.files import StrPath, full_path, locked, make_private_folder
from trustlayer.identity.bodies import Credential
from trustlayer.keystore import folder as disk
from trustlayer.keystore.importing import KeySource, load_key
from trustlayer.keystore.sealing import Passphrase, secret_of
from trustlayer.keystore.signers import LocalKey, Signer
from trustlayer.keystore.ssh_agent import SshAgentSigner
from trustlayer.signing import Draft, SigningKey, parse, sign_as_root
from trustlayer.times import Clock, Duration, duration, read_clock


class Keyring:
    """One identity's signing key, the way to its root key, and the folder that keeps them."""

    def __init__(self, key: SigningKey, root: Signer | None, clock: Clock) -> None:
        if root is not None and root.id != key.credential.issuer:
            raise ValueError(f"that root key is {root.id}, not {key.credential.issuer}")
        self.key, self.root, self.clock = key, root, clock
        self._folder: Path | None = None
        self._secret: bytes | None = None  # the folder's passphrase, for the next key
        self._rotating = threading.Lock()

    @classmethod
    def create(
        cls,
        name: str,
        version: str,
        root: KeySource | None,
        key: KeySource | None,
        ttl: Duration,
        clock: Clock,
    ) -> Self:
        root = LocalKey.generate() if root is None else load_key(root)
        key = LocalKey.generate() if key is None else load_key(key)
        body = {"name": name, "agent_version": version, "key_version": 1}
        return cls(_certify(root, key, body, read_clock(clock), ttl), root, clock)

    @classmethod
    def load(
        cls, folder: StrPath, root: KeySource | None, passphrase: Passphrase, clock: Clock
    ) -> Self:
        path, secret = full_path(folder), secret_of(passphrase)
        saved = disk.read_agent(path)
        credential = _checked(saved.credential)
        key = SigningKey(disk.open_key(path, saved, credential.body.key, secret), saved.credential)
        if root is None and saved.root_in_ssh_agent:
            root = SshAgentSigner(credential.issuer)
        keyring = cls(key, None if root is None else load_key(root), clock)
        keyring._folder, keyring._secret = path, secret
        return keyring

    def save(self, folder: StrPath, with_root: bool, passphrase: Passphrase) -> None:
        path, secret, key = full_path(folder), secret_of(passphrase), self.key
        root = self._find_root() if with_root else None
        if secret is None and self._secret is not None:
            raise ValueError("this agent is kept under a passphrase, and is not saved without one")
        disk.require_saveable(key.signer, root, secret)
        make_private_folder(path)
        with locked(path):
            if disk.holds(path, _text(key), secret):
                disk.write_root(path, root, secret)
            else:
                disk.claim_empty(path)
                disk.write_root(path, root, secret)
                in_agent = isinstance(root, SshAgentSigner)
                disk.write_agent(path, key.signer, _text(key), secret, in_agent)
        if self._folder is None:
            self._folder, self._secret = path, secret

    def rotate(
        self, overlap: Duration, version: str | None, key: KeySource | None, ttl: Duration
    ) -> Envelope:
        root, signer, folder = self.require_root(), self._next_signer(key), self._folder
        with self._rotating, locked(folder) if folder else nullcontext():
            now, last = read_clock(self.clock), self.key.credential.body
            if folder:  # another process may have rotated since this one loaded it
                saved = disk.read_agent(folder)
                theirs = _checked(saved.credential)
                if theirs.issuer != root.id:
                    raise ValueError("the agent's folder now holds another agent")
                disk.require_replaceable(folder, saved, signer, self._secret)
                last = max(last, theirs.body, key=lambda body: body.key_version)
            number = last.key_version + 1
            retires = {"below": number, "at": now + duration(overlap, "overlap")}
            body = _next_body(last, version) | {"key_version": number, "retires": retires}
            new = _certify(root, signer, body, now, ttl)
            if folder:  # first, or a crash would leave only a retired key on disk
                disk.write_agent(folder, signer, _text(new), self._secret, saved.root_in_ssh_agent)
            self.key = new
        return Envelope(new.credential.bare())

    def replica(self, version: str | None, key: KeySource | None, ttl: Duration) -> Self:
        body = _next_body(self.key.credential.body, version)
        root, signer = self.require_root(), self._next_signer(key)
        new = _certify(root, signer, body, read_clock(self.clock), ttl)
        return type(self)(new, None, self.clock)

    def _next_signer(self, key: KeySource | None) -> Signer:
        if key is not None:
            return load_key(key)
        # Otherwise a routine rotation would put a guarded identity's key where anyone can read it.
        if not isinstance(current := self.key.signer, LocalKey):
            raise ValueError(
                "the signing key lives outside this process, so name the next one: "
                "give --ssh-key, or key=..."
            )
        return LocalKey.generate(protected=current.protected or self._secret is not None)

    def _find_root(self) -> Signer | None:
        # Read only when needed, so that it is not in the memory of a process that just signs.
        root = self.root or (disk.read_root(self._folder, self._secret) if self._folder else None)
        if root is not None and root.id != self.key.credential.issuer:
            raise ValueError(f"the folder's {disk.ROOT_FILE} is not this agent's root key")
        return root

    def require_root(self) -> Signer:
        root = self._find_root()
        if root is None:
            raise ValueError(
                "this needs the agent's root key: give it with --root-key, "
                "or Agent.load(folder, root=...)"
            )
        return root


def saved_credential(folder: StrPath) -> Signed[Credential]:
    """A folder's credential, which is public and so needs no passphrase."""
    return _checked(disk.read_agent(full_path(folder)).credential)


def _checked(text: str) -> Signed[Credential]:
    credential = parse(text, Credential, "the saved credential")
    try:
        require_signature(credential)
    except Rejected as error:
        raise ValueError(f"the saved credential is damaged: {error}") from None
    return credential


def _certify(
    root: Signer, signer: Signer, body: dict[str, Any], now: int, ttl: Duration
) -> SigningKey:
    if not isinstance(body["name"], str) or not isinstance(body["agent_version"], str):
        raise TypeError("an agent's name and version must be str")
    draft = Draft(Credential, {**body, "key": signer.id}, expires=now + duration(ttl, "ttl", 1))
    return SigningKey(signer, sign_as_root(root, draft, now))


def _next_body(last: Credential, version: str | None) -> dict[str, Any]:
    return last.model_dump() | ({} if version is None else {"agent_version": version})


def _text(key: SigningKey) -> str:
    return str(Envelope(key.credential.bare()))
