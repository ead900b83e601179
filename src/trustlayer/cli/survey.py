"""The first pass over the input: count it, and find the updates that apply to all of it."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from trustlayer.checks import news
from trustlayer.checks.cache import ProofCache
from trustlayer.checks.kinds import UPDATES
from trustlayer.cli.inputs import Source, found_in

_ABOUT_OTHERS = UPDATES | {"checkpoint", "witness"}


class Survey(NamedTuple):
    kinds: Counter[str | None]  # None for what is no envelope
    updates: list[bytes]  # the authentic ones, at the top or among proofs, that teach something
    aside: set[str]  # the sources that have only updates, checkpoints and witnesses


def survey(sources: Iterable[Source], also: Iterable[Source] = ()) -> Survey:
    """The sources in `also` give their updates, and are not counted."""
    teaches: dict[bytes, bool] = {}
    cache = ProofCache()

    def kinds_in(source: Source) -> Counter[str | None]:
        kinds: Counter[str | None] = Counter()
        for _, data in found_in(source):
            kinds[kind := news.kind_of(data)] += 1
            for update in news.possible_updates(data, kind) if isinstance(data, bytes) else ():
                if update not in teaches:
                    teaches[update] = news.teaches(update, cache)
        return kinds

    total: Counter[str | None] = Counter()
    aside = set()
    for source in sources:
        total.update(kinds := kinds_in(source))
        if kinds and _ABOUT_OTHERS.issuperset(kinds):
            aside.add(source.name)
    for source in also:
        kinds_in(source)
    return Survey(total, [update for update, useful in teaches.items() if useful], aside)
