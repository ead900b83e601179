"""Tell a secret from the placeholders, names and code that stand where one could."""

import re

_SAMPLE = 256  # characters of a value that are judged

_FILLER = re.compile(
    r"example|placeholder|redacted|changeme|x{5}|0{8}|\.\.\.|\*\*\*|1234567|abcdefg|\u2026", re.I
)
_STAND_IN = re.compile(
    r"pass(?:w|phrase|\d|$)|p[a@]ssw|secret|token|your|dummy|fake|sample|api.?key"
    r"|(?<![a-z])(?:test|foo|bar|my|pwd?|user)(?![a-z])",
    re.IGNORECASE,
)
_TEMPLATE = re.compile(r"^[$%<{\[(]|[$#]\{|\{\w*\}|\{\{|%\(|%s|\$\(|<\w+>")
_PUBLIC = re.compile(r"did:|tl1\.|arn:|urn:|[a-z][a-z0-9+]{1,20}://|~?\.{0,2}/[\w.-]+/|pk_")
_CODE = re.compile(r"[*&@!-]{0,2}[A-Za-z_][\w.:>-]*[(\[{<]|[A-Za-z_]\w*(?:\.[A-Za-z_]\w*)+\W*$")
_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_ALPHABET = re.compile(r"[\w+/=.~:|-]+[.)\]}]*", re.ASCII)
_HEX = re.compile(r"[0-9a-f]{16,}|[0-9A-F]{16,}")
_WORD = re.compile(r"[A-Z]?[a-z]{3,}|[A-Z]{4,}(?![a-z])")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
# Cursors and the like are called tokens, and open nothing.
_HARMLESS_TOKEN = re.compile(
    r"(?:next|page|continuation|pagination|idempotency|request|client|sync|change|lock|cancel"
    r"|progress|resume|starting|forward|backward)[_-]?$",
    re.IGNORECASE,
)


def is_filler(value: str) -> bool:
    """Whether somebody typed this to show where a secret goes."""
    value = value[:_SAMPLE]
    return _FILLER.search(value) is not None or len(set(value)) < min(6, len(value) // 2)


def is_random(value: str) -> bool:
    """Whether this looks like what a generator of keys prints."""
    value = value[:_SAMPLE]
    if len(value) < 16 or not _ALPHABET.fullmatch(value) or is_filler(value):
        return False
    if _PUBLIC.match(value):
        return False
    if _HEX.search(value) or _UUID.search(value):
        return not value.isdigit()
    pieces = _PIECE.findall(value)
    in_words = sum(map(len, _WORD.findall(value)))
    length = sum(map(len, pieces))
    return len(pieces) >= 5 and length < 3.6 * len(pieces) and in_words < 0.7 * length


def is_password(value: str) -> bool:
    """Whether this could be a password that somebody chose or generated."""
    value = value[:_SAMPLE]
    if len(value) < 6 or is_filler(value) or _TEMPLATE.search(value) or _PUBLIC.match(value):
        return False
    return not _STAND_IN.search(value) and not re.fullmatch(r"[A-Z_]+|postgres", value)


def is_assigned_secret(before: str, name: str, value: str, *, quoted: bool) -> bool:
    """Judge `value` as given to a name that ends with `name`, and follows the text `before`."""
    value = value[:_SAMPLE]
    if not quoted and _CODE.match(value) and not is_random(value):
        return False
    if name == "secret" and re.search(r"[\d-]:$", before):  # a secret's name, inside an AWS ARN
        return False
    if name == "token" and (_HARMLESS_TOKEN.search(before) or _UUID.fullmatch(value)):
        return False
    if "pass" not in name and "pwd" not in name:
        # Web frameworks make signing keys with punctuation in them.
        punctuated = quoted and "secret" in name and len(value) >= 40 and not _PUBLIC.match(value)
        return is_random(re.sub(r"[!@#$%^&*()]", "-", value) if punctuated else value)
    if not quoted and re.fullmatch(r"[a-z]+\d*(?:_[a-z]+\d*)+\W*", value):  # a variable
        return False
    # Without a digit, prose and variables would pass: "password: required", "password=hashed".
    mixed = re.search(r"\d", value) and re.search(r"[A-Za-z]", value)
    return is_random(value) or (bool(mixed) and is_password(value))
