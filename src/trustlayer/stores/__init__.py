"""Step 7: what a verifier must remember."""

import os
import re

from trustlayer.guards.files import StrPath
from trustlayer.stores.contract import Store


def open_store(url: StrPath) -> Store:
    """The store at `url`: the path of a SQLite file, which is created if it is not there."""
    text = os.fspath(url)
    if scheme := re.match(r"([A-Za-z][\w+.-]*)://", text):  # the rest may hold a password
        raise ValueError(f"there is no store for {scheme[1]}:// URLs; give a SQLite file's path")
    from trustlayer.stores.sqlite import SqliteStore

    return SqliteStore(text)
