import pytest

import trustlayer as tl

from support import World


@pytest.fixture(params=["memory", "sqlite"])
def new_store(request, tmp_path):
    """Makes one empty store of each kind."""
    if request.param == "memory":
        return tl.MemoryStore
    return lambda **options: tl.SqliteStore(tmp_path / "gate.db", durable=False, **options)


@pytest.fixture
def world(new_store):
    with new_store() as store:
        yield World(store)
