"""A map that costs little more than its bytes, for what `verify` must know of every envelope."""

KEY_BYTES = 20
_BUCKETS = 4096


class CompactMap:
    """From SHA-256 hashes, of which `KEY_BYTES` are kept, to values of one `width`."""

    def __init__(self, width: int) -> None:
        self._row = KEY_BYTES + width
        self._buckets: dict[int, bytearray] = {}

    def _find(self, key: bytes) -> tuple[bytearray, int]:
        number = int.from_bytes(key[:2]) % _BUCKETS
        bucket, key = self._buckets.get(number), key[:KEY_BYTES]
        if bucket is None:
            bucket = self._buckets[number] = bytearray()
        at = bucket.find(key)
        while at > 0 and at % self._row:  # a value that spells a key is not one
            at = bucket.find(key, at + 1)
        return bucket, at

    def get(self, key: bytes) -> bytes | None:
        bucket, at = self._find(key)
        return None if at < 0 else bytes(bucket[at + KEY_BYTES : at + self._row])

    def swap(self, key: bytes, value: bytes) -> bytes | None:
        """Store a value, and give the one that it replaces."""
        bucket, at = self._find(key)
        if at < 0:
            bucket += key[:KEY_BYTES] + value
            return None
        old = bytes(bucket[at + KEY_BYTES : at + self._row])
        bucket[at + KEY_BYTES : at + self._row] = value
        return old
