"""`accept_all` says what `accept` would, one by one."""

import pytest

import trustlayer as tl

from support import World, spoil_signature


def codes(results):
    return [getattr(r, "code", "ok" if isinstance(r, tl.Accepted) else "down") for r in results]


def test_each_envelope_gets_its_own_verdict_in_order(world):
    grant = world.grant(uses=2, services=[world.files.id])
    first = world.call(grant, id="job")
    batch = [
        *(first, "oops", first, world.worker.retry(first), spoil_signature(world.call(grant))),
        *(world.call(grant, args={}), world.message(), world.call(grant), world.call(grant)),
    ]
    results = world.gate.accept_all(batch, tl.Call)
    assert codes(results) == [
        *("ok", "malformed", "replayed", "duplicate", "bad-signature"),
        *("out-of-scope", "wrong-kind", "ok", "budget-exhausted"),
    ]
    assert world.audit(world.files.receipt(results[0], "success")) == "ok"
    assert world.audit(world.files.deny(results[-1])) == "ok"
    assert world.accept(first) == "replayed"
    assert world.gate.accept_all([], tl.Call) == []


def test_a_rotation_within_a_batch_applies_to_the_rest_of_it(world):
    batch = []
    for _ in range(12):
        old = world.message()
        world.owner.rotate()
        batch += [world.message(), old]
    assert codes(world.gate.accept_all(batch, tl.Message)) == ["ok", "key-retired"] * 12


def test_a_batch_sees_what_another_verifier_learned(world):
    world.verifier().learn(world.worker.revoke_key(1))
    results = world.gate.accept_all([world.call(), world.message()], tl.Statement)
    assert codes(results) == ["key-revoked", "ok"]


def test_one_senders_full_share_fails_only_its_own(place):
    world = place.world(capacity=8)
    batch = [*(world.call() for _ in "123"), world.message()]
    assert codes(world.gate.accept_all(batch, tl.Statement)) == ["ok", "ok", "down", "ok"]


def test_a_store_that_is_down_accepts_none_and_keeps_other_verdicts(tmp_path):
    world = World(tl.SqliteStore(tmp_path / "gate.db"))
    (tmp_path / "gate.db").unlink()
    assert codes(world.gate.accept_all([world.call(), "oops"], tl.Call)) == ["down", "malformed"]
    with pytest.raises(TypeError):
        world.gate.accept_all(str(world.call()), tl.Call)


def test_a_slow_source_is_judged_by_the_time_at_its_end():
    world = World()

    def slowly():
        yield world.message()
        world.clock.now += 1000
        yield world.message()

    assert codes(world.gate.accept_all(slowly(), tl.Message)) == ["expired", "ok"]


def test_a_fault_in_a_later_round_does_not_lose_what_was_accepted():
    world, seen = World(), []

    def fails_when_asked_again(request):
        if request.id in seen:
            raise KeyError(request.id)
        seen.append(request.id)

    world.owner.rotate()  # which the first teaches, so that the second is judged twice
    batch = [world.message(), world.message()]
    results = world.gate.accept_all(batch, tl.Message, require=fails_when_asked_again)
    assert codes(results) == ["ok", "down"]
    with pytest.raises(KeyError):
        world.gate.accept_all(batch[1:], tl.Message, require=fails_when_asked_again)
