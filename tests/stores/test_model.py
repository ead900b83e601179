"""Random histories, played against each store and against a model of step 7."""

from typing import NamedTuple

from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)

import trustlayer as tl

from support import NOW, outcome

HOUR, SKEW, TOTAL, LIFE = 3600, 60, 10, 1000 * 3600
SCOPE = {"pay": {"amount": tl.Range(total=TOTAL)}}
picks = st.integers(0, 1000)


class Sent(NamedTuple):
    call: tl.Envelope
    id: str
    amount: int
    grant: int
    key: int
    issued: int
    expires: int


class History(RuleBasedStateMachine):
    def __init__(self, world):
        super().__init__()
        self.world, self.clock = world, world.clock
        self.gates = [world.gate, world.verifier()]
        self.grants, self.sent = [], []
        # The model.
        self.spent, self.revoked, self.stolen, self.retired = [], set(), set(), {}
        self.entries, self.horizon, self.accepted = {}, -1, set()

    @initialize()
    def first_call(self):
        self.grant()
        self.sign("a", 1, 300, 0, 0)

    @rule()
    def grant(self):
        now, self.clock.now = self.clock.now, NOW
        self.grants.append(self.world.grant(SCOPE, services=[self.world.files.id], ttl=LIFE))
        self.clock.now = now
        self.spent.append(0)

    @rule(
        id=st.sampled_from(["a", "b", "c\0"]),
        amount=st.sampled_from([1, 6]),
        ttl=st.sampled_from([1, 300, HOUR]),
        grant=picks,
        gate=st.sampled_from([0, 1, None]),
    )
    def sign(self, id, amount, ttl, grant, gate):
        grant, now = grant % len(self.grants), self.clock.now
        call = self.world.call(self.grants[grant], {"amount": amount}, "pay", id=id, ttl=ttl)
        self.sent.append(
            Sent(call, id, amount, grant, self.world.worker.key_version, now, now + ttl)
        )
        if gate is not None:
            self.present(-1, gate)

    @rule(which=picks, gate=st.integers(0, 1))
    def retry(self, which, gate):
        before = self.sent[which % len(self.sent)]
        self.sign(before.id, before.amount, HOUR, before.grant, gate)

    @rule(which=picks, gate=st.integers(0, 1))
    def present(self, which, gate):
        sent = self.sent[which % len(self.sent)]
        code = outcome(self.gates[gate].accept, sent.call, tl.Call)
        assert code == self.expected(sent)
        if code == "ok":
            assert sent.call.digest not in self.accepted
            self.accepted.add(sent.call.digest)

    @rule(seconds=st.sampled_from([1, 299, 3000, HOUR, HOUR + 300, 2 * HOUR]))
    def wait(self, seconds):
        self.clock.now += seconds

    @rule(which=picks, gate=st.integers(0, 1))
    def set_the_clock_back_and_replay(self, which, gate):
        self.clock.now = self.sent[which % len(self.sent)].issued
        self.present(which, gate)

    @rule()
    def purge(self):
        self.clock.now += 2 * HOUR
        self.sign(f"purge {len(self.sent)}", 0, 1, -1, 0)

    @rule(gate=st.integers(0, 1), stolen=st.booleans())
    def rotate(self, gate, stolen):
        worker, now, self.clock.now = self.world.worker, self.clock.now, NOW
        old = worker.key_version  # dated NOW, so that the new key is valid wherever the clock goes
        self.gates[gate].learn(worker.rotate(overlap=now - NOW + 300))
        self.clock.now = now
        for key in range(1, old + 1):
            self.retired[key] = min(self.retired.get(key, now + 300), now + 300)
        if stolen:
            self.gates[gate].learn(worker.revoke_key(old))
            self.stolen.add(old)

    @precondition(lambda self: len(self.grants) > 1)
    @rule(grant=picks, gate=st.integers(0, 1))
    def revoke(self, grant, gate):
        grant %= len(self.grants)
        self.gates[gate].learn(self.world.owner.revoke(self.grants[grant]))
        self.revoked.add(grant)

    @rule(gate=st.integers(0, 1))
    def restart(self, gate):
        self.gates[gate] = self.world.verifier()

    @invariant()
    def budgets_agree(self):
        left = [self.gates[0].remaining(grant)[0].left for grant in self.grants]
        assert left == [TOTAL - spent for spent in self.spent]

    def expected(self, sent):
        now = self.clock.now
        for code, applies in (
            ("not-yet-valid", sent.issued > now + SKEW),
            ("expired", now >= sent.expires),
            ("key-revoked", sent.key in self.stolen),
            ("key-retired", now >= self.retired.get(sent.key, now + 1)),
            ("revoked", sent.grant in self.revoked),
        ):
            if applies:
                return code
        for id, (_, kept_until) in list(self.entries.items()):
            if kept_until <= now - HOUR:
                self.horizon = max(self.horizon, kept_until)
                del self.entries[id]
        if sent.expires <= self.horizon:
            return "expired"
        if sent.id in self.entries:
            first, kept_until = self.entries[sent.id]
            self.entries[sent.id] = first, max(kept_until, sent.expires)
            if first is sent:
                return "replayed"
            return "duplicate" if first.amount == sent.amount else "id-conflict"
        if self.spent[sent.grant] + sent.amount > TOTAL:
            return "budget-exhausted"
        self.spent[sent.grant] += sent.amount
        self.entries[sent.id] = sent, sent.expires
        return "ok"


def test_every_history_goes_as_the_model_says(place):
    def history():
        place.cleanup.close()
        return History(place.world())  # with a new audience

    run_state_machine_as_test(history, settings=settings(max_examples=25, stateful_step_count=40))
