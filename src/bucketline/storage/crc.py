"""The crc32c of a concatenation, from its parts' checksums and sizes, so that nothing need be read."""

import base64
from collections.abc import Iterable

from bucketline.storage.object_info import ObjectInfo
from bucketline.storage.store import Store, checksum_of

# Polynomials over GF(2), with the lowest power in the highest bit, as crc32c has them.
_MODULUS = 0x82F63B78
_ONE = 1 << 31
_X_TO_THE_8 = _ONE >> 8


def joined_checksum(store: Store, parts: Iterable[ObjectInfo]) -> str:
    value = 0
    for part in parts:
        value = _times(value, _shift_by(part.size)) ^ int.from_bytes(base64.b64decode(checksum_of(store, part)))
    return base64.b64encode(value.to_bytes(4)).decode()


def _shift_by(size: int) -> int:
    """x to the power of the bits in `size` bytes."""
    power, square = _ONE, _X_TO_THE_8
    while size:
        if size & 1:
            power = _times(power, square)
        square, size = _times(square, square), size >> 1
    return power


def _times(left: int, right: int) -> int:
    product = 0
    for bit in range(32):
        if left & (_ONE >> bit):
            product ^= right
        right = (right >> 1) ^ (_MODULUS if right & 1 else 0)
    return product
