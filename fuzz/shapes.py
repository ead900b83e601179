"""Change one part of a decoded value. Changes to bytes alone seldom get past a strict decoder."""

import copy
import json
import tomllib
from contextlib import suppress

ODD = (
    *(None, True, False, 0, 1, -1, 2, 1.0, -0.0, 0.5, 1e308, float("inf"), float("nan")),
    *(2**31, 2**63 - 1, 2**63, -(2**63), 10**400, 253402300800, "", "*", "/", "a/*", "any"),
    *("\0", "\n", "\x1b[2J", "\u202e", "\ud800", "x" * 300, b"", bytes(16), bytes(32), [], {}),
    *([[]], [{}], [None], {"": {}}, {"type": "any"}),
)


def _slots(value):
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _slots(value[key])


def reshaped(value, chance, scramble):
    """Changes `value` in place, and returns it."""
    if not (slots := list(_slots(value))):
        return value
    (holder, key), (donor, other) = chance.choice(slots), chance.choice(slots)
    old, borrowed = holder[key], copy.deepcopy(donor[other])
    match chance.randrange(10):
        case 0:
            del holder[key]
        case 1:
            holder[key] = borrowed
        case 2 if isinstance(holder, dict):
            holder[str(other)] = borrowed
        case 2:
            holder.append(borrowed)
        case 3 if isinstance(holder, dict):
            holder[_scrambled(str(key), scramble)] = holder.pop(key)
        case 4:
            for _ in range(chance.choice((1, 1, 4, 40))):
                holder[key] = [holder[key]] if isinstance(other, int) else {other: holder[key]}
        case 5 | 6 | 7 if isinstance(old, str):
            holder[key] = _scrambled(old, scramble)
        case 5 | 6 | 7 if type(old) is int:
            holder[key] = old + chance.choice((-1, 1)) * 10 ** chance.randrange(7)
        case _:
            holder[key] = copy.deepcopy(chance.choice(ODD))
    return value


def _scrambled(text, scramble):
    return scramble(text.encode(errors="replace") or b"a").decode(errors="replace")


def as_toml(value):
    """A table as TOML, with all that is below its keys inline."""
    return "".join(f"{_inline(key)} = {_inline(item)}\n" for key, item in value.items())


def _inline(value):
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_inline(k)} = {_inline(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_inline, value))}]"
    if value is None or isinstance(value, bytes):  # TOML has neither, but has dates and times
        return "12:00:00" if value is None else "0001-01-01T00:00:00+23:59"
    if isinstance(value, str | bool):
        return json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return str(value)


def reshaped_text(data, chance, scramble):
    """JSON or TOML with one part changed, or None if it is neither."""
    with suppress(ValueError, RecursionError):
        return json.dumps(reshaped(json.loads(data), chance, scramble), default=str).encode()
    with suppress(ValueError, RecursionError):
        return as_toml(reshaped(tomllib.loads(data.decode()), chance, scramble)).encode()
    return None
