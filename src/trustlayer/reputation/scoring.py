"""From observations to a score. Every sum is exact, so their order changes no bit."""

from collections.abc import Sequence
from math import exp, fsum, sqrt
from typing import NamedTuple

from trustlayer.reputation.records import DAY, Observation, Score, Source, Weighting

NEUTRAL = (0.5, 1.0)  # the prior: a value and its weight
CREDIT = 1.0  # the most weight that other versions lend to a version's prior
CROWD = 5  # with fewer reviewers, none can be called unusual
CUTOFF = 1.6  # standard deviations from the median reviewer
RECENT = 6  # a decline is looked for with evidence that fades this many times faster

_Z = 1.6448536269514722  # 90% of a normal distribution lies within this
_WIDEST = 0.25  # the greatest variance of values from 0 to 1


class _Voice(NamedTuple):
    """One reviewer."""

    said: list[Observation]
    weights: list[float]
    total: float
    mean: float
    freshness: float


def middle(values: Sequence[float]) -> float:
    ranked = sorted(values)
    return (ranked[len(ranked) // 2] + ranked[(len(ranked) - 1) // 2]) / 2


def score(
    seen: Sequence[Observation], at: int, how: Weighting, prior: tuple[float, float] = NEUTRAL
) -> Score:
    """The score of these observations, whatever their versions."""
    seen = [one for one in seen if one.at <= at]
    kept = [one for one in seen if not one.against_only]
    found = _weigh(kept, at, how.fade_days, how, prior)
    # Taken one by one, or a puppet's praise would cancel an admitted failure.
    if against := [one for one in seen if one.against_only and one.value < found.estimate]:
        lowered = _weigh(kept + against, at, how.fade_days, how, prior)
        if lowered.estimate < found.estimate:
            kept, found = kept + against, lowered._replace(low=min(lowered.low, found.low))
    recent = _weigh(kept, at, how.fade_days / RECENT, how, prior)
    if recent.high < found.estimate and recent.samples >= CROWD:
        return found._replace(low=min(found.low, recent.low), declining=True)
    return found


def of_version(own: Sequence[Observation], pooled: Score, at: int, how: Weighting) -> Score:
    """A version's score, given that of all versions together.

    An agent names its own version, even after it knows the outcome. So no name may score above the
    whole record, and that record lends it little.
    """
    credit = min(CREDIT, pooled.samples / 10)
    weight = NEUTRAL[1] + credit
    prior = ((NEUTRAL[0] * NEUTRAL[1] + pooled.estimate * credit) / weight, weight)
    found = score(own, at, how, prior)
    low = min(found.low, pooled.low)
    if found.estimate <= pooled.estimate:
        return found._replace(low=low)
    return pooled._replace(low=low, samples=found.samples, inherited=True)


def _weigh(
    seen: Sequence[Observation], at: int, days: float, how: Weighting, prior: tuple[float, float]
) -> Score:
    voices = _voices(seen, at, days)
    # A cap fades with the newest evidence under it, or sheer volume would never grow old.
    weights = {r: min(v.total, how.reviewer_cap * v.freshness) for r, v in voices.items()}
    outliers: set[str] = set()
    if len(voices) >= CROWD:
        # Otherwise a few reviewers could outweigh the rest by reviewing more often.
        usual = middle(list(weights.values()))
        weights = {r: min(w, max(usual, voices[r].freshness)) for r, w in weights.items()}
        outliers = _outliers(voices, weights)
        weights = {r: weight for r, weight in weights.items() if r not in outliers}
    operators: dict[str, list[str]] = {}
    for reviewer in weights:
        operators.setdefault(voices[reviewer].said[0].operator, []).append(reviewer)
    for members in operators.values():
        limit = how.operator_cap * max(voices[member].freshness for member in members)
        if (total := fsum(weights[member] for member in members)) > limit:
            weights |= {member: weights[member] * limit / total for member in members}
    sources = sorted(
        Source(one.receipt, reviewer, one.value, own * weights.get(reviewer, 0.0) / voice.total)
        for reviewer, voice in voices.items()
        for one, own in zip(voice.said, voice.weights, strict=True)
    )
    votes = [(weight, voices[reviewer].mean) for reviewer, weight in weights.items()]
    return Score(*_estimate(votes, prior), prior, tuple(sources), tuple(sorted(outliers)))


def _voices(seen: Sequence[Observation], at: int, days: float) -> dict[str, _Voice]:
    grouped: dict[str, list[Observation]] = {}
    for one in seen:
        grouped.setdefault(one.reviewer, []).append(one)
    voices = {}
    for reviewer, said in grouped.items():
        weights = [one.weight * exp((one.at - at) / (days * DAY)) for one in said]
        if (total := fsum(weights)) > 1e-100:  # its square must not vanish
            mean = fsum(w * one.value for w, one in zip(weights, said, strict=True)) / total
            voices[reviewer] = _Voice(said, weights, total, mean, max(weights))
    return voices


def _outliers(voices: dict[str, _Voice], weights: dict[str, float]) -> set[str]:
    # By weight, or reviewers from years ago would outvote those who saw a change.
    votes = [(voice.mean, weights[reviewer]) for reviewer, voice in voices.items()]
    centre = _weighted_middle(votes)
    spread = 1.4826 * _weighted_middle([(abs(mean - centre), weight) for mean, weight in votes])
    reach = CUTOFF * max(spread, 0.05)
    squares = fsum((one.value - v.mean) ** 2 for v in voices.values() for one in v.said)
    chance = (squares + _WIDEST) / (sum(len(v.said) - 1 for v in voices.values()) + 1)
    found = set()
    for reviewer, voice in voices.items():
        gap, count = voice.mean - centre, len(voice.said)
        if abs(gap) <= max(reach, CUTOFF * sqrt(chance / count)):
            continue
        # A rare failure is no outlier: a critic is set aside only if it is low again and again.
        lows = sum(one.value < centre - reach for one in voice.said)
        is_beyond_luck = lows >= 3 and -gap > 3 * sqrt(chance / count)
        if gap > 0 or is_beyond_luck or (count > 1 and 2 * lows > count):
            found.add(reviewer)
    return found


def _weighted_middle(votes: list[tuple[float, float]]) -> float:
    left = fsum(weight for _, weight in votes) / 2
    ranked = sorted(votes)
    for value, weight in ranked:
        if (left := left - weight) <= 0:
            return value
    return ranked[-1][0]


def _estimate(
    votes: list[tuple[float, float]], prior: tuple[float, float]
) -> tuple[float, float, float, float]:
    """The mean, Wilson's interval, and the weight. Reviewers vary independently; reviews do not."""
    samples = fsum(weight for weight, _ in votes)
    total = samples + prior[1]
    mean = (fsum(weight * value for weight, value in votes) + prior[0] * prior[1]) / total
    size = total  # as if every rating were 0 or 1
    if votes:
        squares = fsum(weight**2 for weight, _ in votes)
        residue = fsum((weight * (value - mean)) ** 2 for weight, value in votes)
        variance = (residue + _WIDEST * (squares / len(votes) + prior[1] ** 2)) / total**2
        size = mean * (1 - mean) / variance
        if len(votes) < CROWD:  # too few to show how reviewers differ
            size = total
    pull = _Z**2 / max(size, 1e-9)
    half = sqrt(pull * mean * (1 - mean) + pull**2 / 4)
    low, high = ((mean + pull / 2 + side * half) / (1 + pull) for side in (-1, 1))
    return mean, max(0.0, min(low, mean)), min(1.0, max(high, mean)), samples
