"""Step 7. Every store must pass all of this."""

from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

import trustlayer as tl

from support import NOW, REPORTS, claims_of, outcome

HOUR = 3600


def refusal(world, data):
    with pytest.raises(tl.Rejected) as caught:
        world.gate.accept(data, tl.Statement)
    return caught.value.code, caught.value.first


def purge_at(world, now):
    world.clock.now = now
    assert world.accept(world.message()) == "ok"


def test_a_replay_a_retry_and_a_reused_id(world):
    first = world.call(id="job")
    assert world.accept(first) == "ok"
    assert refusal(world, first) == ("replayed", first.digest)
    world.worker.rotate()
    assert refusal(world, world.call(world.grant(), id="job")) == ("duplicate", first.digest)
    assert refusal(world, world.call(args={"path": "/data/reports/x"}, id="job")) == (
        "id-conflict",
        None,
    )


def test_a_nonce_works_once_even_under_another_id(world):
    first = world.message()
    assert world.accept(first) == "ok"
    assert world.accept(world.forged_message(nonce=claims_of(first)["nonce"])) == "replayed"


def test_nobody_can_use_up_anothers_ids_or_nonces(world):
    theirs = world.files.message(world.files.id, "x", id="job")
    assert world.accept(theirs) == "ok"
    assert world.accept(world.forged_message(id="job", nonce=claims_of(theirs)["nonce"])) == "ok"
    other = tl.Verifier(world.helper.id, world.trust, world.store, clock=world.clock)
    assert (
        outcome(other.accept, world.owner.message(world.helper.id, 1, id="job"), tl.Message) == "ok"
    )


def test_ids_are_compared_whole(world):
    for id in ("a", "A", "a\0b", "a\0c", "a ", "1", "1.0", "'; DROP TABLE entries; --"):
        assert world.accept(world.message(id=id)) == "ok"
        assert world.accept(world.message(id=id)) == "duplicate"


def test_a_refused_envelope_does_not_use_its_id(world):
    assert world.accept(world.call(args={}, id="job")) == "out-of-scope"
    assert world.accept(world.call(id="job")) == "ok"


def test_check_sees_what_accept_sees_and_stores_nothing(world):
    grant = world.grant(uses=1, services=[world.files.id])
    call = world.call(grant)
    assert [outcome(world.gate.check, call, tl.Call) for _ in "12"] == ["ok", "ok"]
    assert world.accept(call) == "ok"
    assert outcome(world.gate.check, call, tl.Call) == "replayed"
    assert outcome(world.gate.check, world.call(grant), tl.Call) == "budget-exhausted"


def test_recall_gives_back_only_the_envelope_that_was_accepted(world):
    call = world.call(id="job")
    with pytest.raises(ValueError):
        world.gate.recall(call, tl.Call)
    world.accept(call)
    with pytest.raises(ValueError):
        world.gate.recall(world.call(id="job"), tl.Call)
    world.clock.now += 1000
    assert world.verifier().recall(call, tl.Call).accepted_at == NOW


def test_uses_are_shared_by_everything_below_a_link(world):
    parent = world.grant(uses=3, depth=1, services=[world.files.id])
    children = [world.worker.delegate(world.helper.id, REPORTS, parent=parent) for _ in "1234"]
    codes = [world.accept(world.call(child, by=world.helper)) for child in children]
    assert codes == ["ok", "ok", "ok", "budget-exhausted"]


@pytest.fixture
def pay(world):
    scope = {"pay": {"amount": tl.Maybe(tl.Range(total=100))}, "ping": tl.Anything()}
    grant = world.grant(scope, uses=4, services=[world.files.id], ttl=10 * HOUR)
    return lambda action="pay", id=None, **args: world.accept(
        world.call(grant, args, action, id=id)
    )


def test_a_total_is_spent_to_the_last_unit(pay):
    assert [pay(amount=n) for n in (60, 41, 40.0, 1)] == ["ok", "budget-exhausted"] * 2
    assert [pay(), pay("ping", amount=5)] == ["ok", "ok"]


def test_a_total_cannot_be_refilled_or_overflowed(pay):
    assert [pay(amount=n) for n in (-1, 0.5)] == ["out-of-scope"] * 2
    assert [pay(amount=n) for n in (1, 2**63 - 1, 1e300)] == ["ok", *["budget-exhausted"] * 2]


def test_all_is_charged_or_nothing(pay):
    assert [pay(id="job", amount=101) for _ in range(5)] == ["budget-exhausted"] * 5
    assert [pay(id="job", amount=25) for _ in range(3)] == ["ok", "duplicate", "duplicate"]
    assert [pay(amount=25) for _ in range(4)] == ["ok", "ok", "ok", "budget-exhausted"]


def test_a_counter_lasts_as_long_as_its_link(world, pay):
    assert pay(amount=100) == "ok"
    purge_at(world, NOW + 9 * HOUR)
    assert pay(amount=1) == "budget-exhausted"


def test_an_id_is_kept_for_an_hour_after_it_expires(world):
    world.accept(world.message(id="kept", ttl=301))
    world.accept(world.message(id="gone", ttl=300))
    purge_at(world, NOW + 300 + HOUR)
    assert world.accept(world.message(id="kept")) == "duplicate"
    assert world.accept(world.message(id="gone")) == "ok"


@pytest.mark.parametrize(("content", "code"), [("hello", "duplicate"), ("other", "id-conflict")])
def test_a_refused_retry_is_not_accepted_once_the_first_would_be_forgotten(world, content, code):
    world.accept(world.message(id="job", ttl=1))
    world.clock.now += 3000
    retry = world.message(content, id="job", ttl=HOUR)
    assert world.accept(retry) == code
    purge_at(world, NOW + 5000)
    assert world.accept(retry) == code


def test_a_clock_set_back_admits_nothing_twice(world):
    message = world.message()
    world.accept(message)
    purge_at(world, NOW + 2 * HOUR)
    world.clock.now = NOW
    assert world.accept(message) == "expired"
    assert world.accept(world.message(ttl=301)) == "ok"


def test_a_clock_set_back_does_not_refill_a_budget(world):
    grant = world.grant(uses=1, services=[world.files.id], ttl=600)
    assert world.accept(world.call(grant)) == "ok"
    purge_at(world, NOW + 2 * HOUR)
    world.clock.now = NOW
    assert world.accept(world.call(grant, ttl=HOUR)) == "expired"


@pytest.mark.parametrize("verb", ["accept", "check"])
@pytest.mark.parametrize(
    ("update", "code"),
    [
        (lambda w, grant: w.owner.revoke(grant), "revoked"),
        (lambda w, grant: w.owner.rotate(), "key-retired"),
        (lambda w, grant: w.worker.revoke_key(1), "key-revoked"),
    ],
)
def test_a_cached_chain_hides_nothing_that_another_verifier_learned(world, verb, update, code):
    grant = world.grant()
    assert world.accept(world.call(grant)) == "ok"
    other, news = world.verifier(), update(world, grant)
    for envelope in (world.stranger.rotate(), news, news, world.stranger.rotate()):
        other.learn(envelope)
    assert outcome(getattr(world.gate, verb), world.call(grant), tl.Call) == code


def test_a_revocation_is_never_purged(world):
    world.gate.learn(world.worker.revoke_key(1))
    purge_at(world, NOW + 1000 * HOUR)
    assert outcome(world.verifier().accept, world.call(), tl.Call) == "key-revoked"


def test_a_store_that_lost_its_facts_is_unavailable(world):
    world.owner.rotate()
    assert [world.accept(world.message()) for _ in "12"] == ["ok", "ok"]
    world.gate._view = world.gate._view._replace(seen=2)
    with pytest.raises(tl.Unavailable, match="lost"):
        world.accept(world.message())


def test_a_full_store_evicts_nothing_and_recovers(place):
    world = place.world(capacity=2, share=2)
    first = world.message()
    assert [world.accept(first), world.accept(world.call())] == ["ok", "ok"]
    with pytest.raises(tl.Unavailable, match="full"):
        world.accept(world.message())
    assert world.accept(first) == "replayed"
    purge_at(world, NOW + 2 * HOUR)
    assert world.accept(world.message()) == "ok"


def test_new_identities_under_one_link_share_its_room(place):
    world = place.world(capacity=12)
    parent = world.grant(depth=1)

    def call_as_new_agent():
        agent = world.agent("minted")
        link = world.worker.delegate(agent.id, REPORTS, parent=parent)
        return world.accept(world.call(link, by=agent))

    assert [call_as_new_agent() for _ in "123"] == ["ok"] * 3
    with pytest.raises(tl.Unavailable, match="share"):
        call_as_new_agent()
    assert world.accept(world.message()) == "ok"


def test_all_strangers_share_one_room(place):
    world = place.world(capacity=8)
    world.gate = world.verifier(tl.Trust([world.owner.id], strangers=True))
    first, second, third = (world.agent("new").message(world.files.id, 1) for _ in "123")
    assert [world.accept(first), world.accept(second)] == ["ok", "ok"]
    with pytest.raises(tl.Unavailable, match="share"):
        world.accept(third)
    assert world.accept(world.message()) == "ok"


def test_racing_threads_have_one_winner_and_overspend_nothing(world):
    grant = world.grant(uses=25, services=[world.files.id])
    calls = [world.call(grant) for _ in range(40)]
    with ThreadPoolExecutor(8) as pool:
        codes = Counter(pool.map(world.accept, [call for call in calls for _ in range(8)]))
    assert codes == {"ok": 25, "replayed": 25 * 7, "budget-exhausted": 15 * 8}


def test_rotations_have_a_share_of_their_own(place):
    world = place.world(capacity=8)
    for _ in "12":
        world.owner.rotate()
        purge_at(world, world.clock.now + 3 * HOUR)
    assert world.accept(world.message()) == "ok"
    world.clock.now += 3 * HOUR
    world.owner.rotate()
    with pytest.raises(tl.Unavailable, match="share"):
        world.accept(world.message())
    world.gate.learn(world.owner.credential)  # the operator's word is always taken
    assert world.accept(world.message()) == "ok"


def test_what_is_left_of_each_budget(world):
    scope = {"pay": {"amount": tl.Range(total=100)}}
    parent = world.grant(scope, depth=1, services=[world.files.id])
    child = world.worker.delegate(world.helper.id, scope, parent=parent, uses=5, ttl=600)
    world.accept(world.call(parent, {"amount": 30}, "pay"))
    world.accept(world.call(child, {"amount": 20}, "pay", by=world.helper))
    assert [allowance[1:] for allowance in world.gate.remaining(child)] == [
        (world.worker.id, "pay", "amount", 100, 50),
        (world.helper.id, None, None, 5, 4),
        (world.helper.id, "pay", "amount", 100, 80),
    ]
    world.clock.now += 600
    assert [allowance.left for allowance in world.gate.remaining(child)] == [50, 0, 0]
    with pytest.raises(ValueError):
        world.gate.remaining(world.grant(uses=1, services=[world.helper.id]))


def test_the_first_receipt_is_kept_and_paid_for(place):
    world = place.world(capacity=20)
    message = world.message(id="job")
    world.accept(message)
    key = (world.files.id, world.owner.id, "job")
    world.store.keep_receipt(*key, bytes(32), b"for another envelope")
    assert world.store.entry(*key) == (message.digest, NOW, None)
    for receipt in (bytes(5000), b"second"):
        world.store.keep_receipt(*key, message.digest, receipt)
    assert world.store.entry(*key).receipt == bytes(5000)
    with pytest.raises(tl.Unavailable, match="share"):
        world.accept(world.message())
    purge_at(world, NOW + 2 * HOUR)
    assert world.store.entry(*key) is None
    assert [world.accept(world.message()) for _ in "1234"] == ["ok"] * 4
