"""An identity that signs."""

import threading
import time
from collections.abc import Iterable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, Literal, Self

from trustlayer import limits
from trustlayer.checks.cache import ProofCache
from trustlayer.checks.signatures import require_proof_signatures, require_signature
from trustlayer.checks.verified import Accepted
from trustlayer.delegation.bodies import Call, Delegation
from trustlayer.delegation.chain import chain_of
from trustlayer.delegation.scope import Scope, ScopeLike
from trustlayer.envelope.statement import Message, Signed
from trustlayer.envelope.wire import Data, Envelope
from trustlayer.errors import Rejected
from trustlayer.granting import delegation_fields, require_usable_parent
from trustlayer.guards.files import StrPath, full_path, locked, make_private_folder
from trustlayer.identity.bodies import Credential, Revocation
from trustlayer.identity.keys import require_id
from trustlayer.keystore import folder as disk
from trustlayer.keystore.importing import KeySource, load_key
from trustlayer.keystore.signers import LocalKey, Signer
from trustlayer.receipts.bodies import Receipt
from trustlayer.receipts.results import describe_result
from trustlayer.signing import Draft, SigningKey, parse, sign_as_root
from trustlayer.times import Clock, Duration, Instant, duration, instant, read_clock

Extras = Mapping[str, Any] | None


class Agent:
    """Signs as one identity. Get one from `create` or `load`; it is safe to share among threads.

    The root key is the identity, and is needed only to rotate, make replicas and revoke keys.
    """

    _key: SigningKey
    _root: Signer | None
    _clock: Clock
    _folder: Path | None
    _rotating: threading.Lock

    def __init__(self, *args: object, **kwargs: object) -> None:
        raise TypeError("use Agent.create(name) or Agent.load(folder)")

    @classmethod
    def _of(
        cls, key: SigningKey, root: Signer | None, clock: Clock, at: Path | None = None
    ) -> Self:
        if root is not None and root.id != key.credential.issuer:
            raise ValueError(f"that root key is {root.id}, not {key.credential.issuer}")
        agent = object.__new__(cls)
        agent._key, agent._root, agent._clock, agent._folder = key, root, clock, at
        agent._rotating = threading.Lock()
        return agent

    @classmethod
    def create(
        cls,
        name: str,
        *,
        version: str = "0",
        root: KeySource | None = None,
        key: KeySource | None = None,
        ttl: Duration = limits.CREDENTIAL_TTL,
        clock: Clock = time.time,
    ) -> Self:
        """A new agent, in memory until saved. `root` and `key` default to new Ed25519 keys."""
        signer = LocalKey.generate() if root is None else load_key(root)
        body = {"name": name, "agent_version": version, "key_version": 1}
        return cls._of(_certify(signer, key, body, read_clock(clock), ttl), signer, clock)

    @classmethod
    def load(
        cls, folder: StrPath, *, root: KeySource | None = None, clock: Clock = time.time
    ) -> Self:
        """A saved agent. Pass `root` if the root key is kept elsewhere and will be needed."""
        path = full_path(folder)
        return cls._of(_read_key(path), None if root is None else load_key(root), clock, path)

    def save(self, folder: StrPath, *, with_root: bool = True) -> None:
        """Write the keys to a new or empty folder, for its owner alone. Never overwrites.

        A root key that came with a passphrase, or that lives outside the process, is not written.
        """
        path = full_path(folder)
        root = self._find_root() if with_root else None
        disk.require_saveable(self._key.signer)
        make_private_folder(path)
        with locked(path):
            if disk.holds_agent(path) and disk.read_agent(path).credential == str(self.credential):
                disk.write_root(path, root)
            else:
                disk.claim_empty(path)
                disk.write_root(path, root)
                disk.write_agent(path, self._key.signer, str(self.credential))
        if self._folder is None:
            self._folder = path

    @property
    def id(self) -> str:
        """The did:key of the root key. It never changes."""
        return self._key.credential.issuer

    @property
    def name(self) -> str:
        return self._key.credential.body.name

    @property
    def version(self) -> str:
        return self._key.credential.body.agent_version

    @property
    def key_version(self) -> int:
        return self._key.credential.body.key_version

    @property
    def credential(self) -> Envelope:
        """The root's statement about the current signing key. It is public."""
        return Envelope(self._key.credential.bare())

    def __repr__(self) -> str:
        return f"<Agent {self.name!r} {self.id}>"

    def message(
        self,
        to: str,
        content: Any,
        *,
        ttl: Duration = 300,
        id: str | None = None,
        reply_to: bytes | None = None,
        ext: Extras = None,
    ) -> Envelope:
        """Information for `to`. `reply_to` cites another envelope's digest."""
        key, now = self._now()
        body = {"content": content, "reply_to": reply_to}
        expires = key.expiry(now, duration(ttl, "ttl", 1))
        return key.sign(Draft(Message, body, require_id(to, "to"), expires, id, ext), now)

    def delegate(
        self,
        to: str,
        scope: ScopeLike,
        *,
        ttl: Duration = 3600,
        parent: Data | None = None,
        depth: int = 0,
        services: Iterable[str] | None = None,
        uses: int | None = None,
        not_before: Instant | None = None,
        holder_version: str | None = None,
        ext: Extras = None,
    ) -> Envelope:
        """Let `to` act within `scope`, and pass that on `depth` more times.

        Under a `parent`, restrictions left out are copied, the expiry is clamped, and anything
        wider is a ValueError. With `uses` or a total, `services` must name exactly one service.
        """
        key, now = self._now()
        expires = key.expiry(now, duration(ttl, "ttl", 1))
        above = [] if parent is None else [parse(parent, Delegation, "parent")]
        for link in above:
            require_usable_parent(link, self.id, now)
            expires = min(expires, link.expires)
        body = delegation_fields(
            Scope(scope),
            parent=above[0] if above else None,
            expires=expires,
            depth=depth,
            not_before=None if not_before is None else instant(not_before, "not_before"),
            services=services,
            uses=uses,
            holder_version=holder_version,
        )
        draft = Draft(Delegation, body, require_id(to, "to"), expires, None, ext, above)
        return key.sign(draft, now)

    def call(
        self,
        to: str,
        action: str,
        args: Mapping[str, Any],
        *,
        grant: Data | None = None,
        ttl: Duration = 300,
        id: str | None = None,
        ext: Extras = None,
    ) -> Envelope:
        """Ask the service `to` to run an action. To retry, sign again with the same `id`.

        Whether the grant allows it is for the service to say.
        """
        if not isinstance(action, str) or not isinstance(args, Mapping):
            raise TypeError("action must be a str and args a dict")
        key, now = self._now()
        proofs = [] if grant is None else [parse(grant, Delegation, "grant")]
        body = {"action": action, "args": args, "grant": proofs[0].digest if proofs else None}
        expires = key.expiry(now, duration(ttl, "ttl", 1))
        return key.sign(Draft(Call, body, require_id(to, "to"), expires, id, ext, proofs), now)

    def receipt(
        self,
        accepted: Accepted[Any],
        outcome: Literal["success", "partial", "failure", "cancelled"],
        *,
        result: Any = None,
        salt: bytes | None = None,
        reason: str | None = None,
        ext: Extras = None,
    ) -> Envelope:
        """Say what came of an accepted request. Issue only one: two that differ both fail.

        It holds the whole request, and the digest of `result`. With a `salt` of 16 random bytes,
        sent along with the result, nobody can guess the result from its digest.
        """
        if not isinstance(accepted, Accepted):
            raise TypeError("only what Verifier.accept returned can be receipted")
        if outcome not in ("success", "partial", "failure", "cancelled"):
            raise ValueError("outcome is success, partial, failure or cancelled; see also deny()")
        if salt is not None and result is None:
            raise ValueError("a salt needs a result")
        digest = None if result is None else describe_result(result, salt)
        body = {"outcome": outcome, "result": digest, "reason": reason}
        return self._answer(
            accepted._signed, accepted.accepted_at, body, accepted.digest.hex(), ext
        )

    def deny(self, rejected: Rejected) -> Envelope:
        """A receipt for one attempt that `accept` refused for lack of authority or budget."""
        if not isinstance(rejected, Rejected):
            raise TypeError("deny takes the Rejected that Verifier.accept raised")
        if not rejected.deniable:
            raise ValueError(
                f"this {rejected.code} gets no receipt: only a request that accept refused "
                "for lack of authority or budget can be denied"
            )
        reading, at = rejected._attempt
        try:  # the proofs of a broken chain have not been checked yet
            require_proof_signatures(reading, ProofCache())
        except Rejected as error:
            raise ValueError(f"a forged request gets no receipt: {error}") from None
        return self._answer(reading.top, at, {"outcome": "denied", "reason": rejected.code})

    def _answer(
        self,
        request: Signed[Any],
        accepted_at: int,
        body: dict[str, Any],
        id: str | None = None,
        ext: Extras = None,
    ) -> Envelope:
        if request.audience != self.id:
            raise ValueError(f"the request was for {request.audience}, not for this agent")
        key, now = self._now(accepted_at)
        body = {**body, "request": request.digest, "accepted_at": accepted_at}
        return key.sign(Draft(Receipt, body, id=id, ext=ext, proofs=[request]), now)

    def rotate(
        self,
        *,
        overlap: Duration = 0,
        version: str | None = None,
        key: KeySource | None = None,
        ttl: Duration = limits.CREDENTIAL_TTL,
    ) -> Envelope:
        """Switch to a new signing key, and retire all older ones once `overlap` has passed.

        Grants that this agent issued end then too, as do its replicas; grants that it holds stay
        usable. Returns the new credential: a verifier applies it once it has seen it.
        """
        root, now = self._require_root(), read_clock(self._clock)
        with self._rotating, locked(self._folder) if self._folder else nullcontext():
            # Another process may have rotated since this one loaded the folder.
            keys = [self._key, *([_read_key(self._folder)] if self._folder else [])]
            if keys[-1].credential.issuer != self.id:
                raise ValueError("the agent's folder now holds another agent")
            last = max((k.credential.body for k in keys), key=lambda body: body.key_version)
            number = last.key_version + 1
            retires = {"below": number, "at": now + duration(overlap, "overlap")}
            body = _next_body(last, version) | {"key_version": number, "retires": retires}
            new = _certify(root, key, body, now, ttl)
            if self._folder:  # first, or a crash would leave only a retired key on disk
                disk.write_agent(self._folder, new.signer, str(Envelope(new.credential.bare())))
            self._key = new
        return Envelope(new.credential.bare())

    def replica(
        self,
        *,
        version: str | None = None,
        key: KeySource | None = None,
        ttl: Duration = limits.CREDENTIAL_TTL,
    ) -> Self:
        """The same identity with its own key and no root. It retires and is revoked with ours."""
        body = _next_body(self._key.credential.body, version)
        new = _certify(self._require_root(), key, body, read_clock(self._clock), ttl)
        return self._of(new, None, self._clock)

    def revoke(self, delegation: Data) -> Envelope:
        """End a delegation and all below it. Pass the result to each verifier's `learn`."""
        link = parse(delegation, Delegation, "the delegation")
        if all(above.issuer != self.id for above in chain_of(link)):
            raise ValueError("this agent issued neither that delegation nor one above it")
        key, now = self._now()
        return key.sign(Draft(Revocation, {"delegation": link.digest}, proofs=[link]), now)

    def revoke_key(self, key_version: int) -> Envelope:
        """Declare a key stolen, which voids all that it ever signed. Rotate first to go on."""
        return self._revoke_as_root({"key_version": key_version})

    def revoke_agent(self) -> Envelope:
        """Declare the root key stolen, which ends this identity for good."""
        return self._revoke_as_root({"agent": True})

    def _revoke_as_root(self, body: dict[str, Any]) -> Envelope:
        return sign_as_root(self._require_root(), Draft(Revocation, body), read_clock(self._clock))

    def _now(self, earliest: int = 0) -> tuple[SigningKey, int]:
        key = self._key  # read once: another thread may rotate
        return key, key.date(max(read_clock(self._clock), earliest))

    def _find_root(self) -> Signer | None:
        # Read only when needed, so that it is not in the memory of a process that just signs.
        root = self._root or (disk.read_root(self._folder) if self._folder else None)
        if root is not None and root.id != self.id:
            raise ValueError(f"the folder's {disk.ROOT_FILE} is not this agent's root key")
        return root

    def _require_root(self) -> Signer:
        root = self._find_root()
        if root is None:
            raise ValueError(
                "this needs the agent's root key: give it with --root-key, "
                "or Agent.load(folder, root=...)"
            )
        return root


def _certify(
    root: Signer, key: KeySource | None, body: dict[str, Any], now: int, ttl: Duration
) -> SigningKey:
    if not isinstance(body["name"], str) or not isinstance(body["agent_version"], str):
        raise TypeError("an agent's name and version must be str")
    signer = LocalKey.generate() if key is None else load_key(key)
    draft = Draft(Credential, {**body, "key": signer.id}, expires=now + duration(ttl, "ttl", 1))
    return SigningKey(signer, sign_as_root(root, draft, now))


def _next_body(last: Credential, version: str | None) -> dict[str, Any]:
    return last.model_dump() | ({} if version is None else {"agent_version": version})


def _read_key(folder: Path) -> SigningKey:
    key = SigningKey(*disk.read_agent(folder))
    try:
        require_signature(key.credential)
    except Rejected as error:
        raise ValueError(f"the saved credential is damaged: {error}") from None
    return key
