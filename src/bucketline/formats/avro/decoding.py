"""Decodes Avro records, with a bound on values that take no bytes and so could be endless."""

# mypy: allow-untyped-calls

from collections.abc import Iterator
from typing import Any, BinaryIO

import fastavro
from fastavro import _read_py
from fastavro.io.binary_decoder import BinaryDecoder

from bucketline.formats import limits
from bucketline.formats.avro.types import AvroType, Translator

_MOST_ITEMS = 1 << 20
_ITEMS_PER_BYTE = 64


class Decoder:
    def __init__(self, root: AvroType, translator: Translator) -> None:
        self._named: dict[str, Any] = {}
        self._schema = fastavro.parse_schema(root.stored, self._named)
        self._bounded = root.weightless or translator.weightless_items
        # The compiled decoder cannot be watched, and deep data would overflow its stack.
        self._compiled = not (self._bounded or translator.recursive)
        self._budget = _MOST_ITEMS
        self.items = 0
        """How many list items were decoded, where the bytes do not tell."""

    def decode(self, block: BinaryIO) -> Any:
        if self._compiled:
            return fastavro.schemaless_reader(block, self._schema)
        start = block.tell()
        decoder = _Counting(block, min(self._budget, _MOST_ITEMS)) if self._bounded else BinaryDecoder(block)
        record = _read_py.read_data(decoder, self._schema, {"writer": self._named, "reader": {}}, None, {})
        if isinstance(decoder, _Counting):
            decoder.count()
            self.items += decoder.items
            self._budget += _ITEMS_PER_BYTE * (block.tell() - start) - decoder.items
        return record


class _Counting(BinaryDecoder):
    def __init__(self, block: BinaryIO, most: int) -> None:
        super().__init__(block)
        self._most = most
        self.items = 0

    def count(self) -> None:
        self.items += 1
        if self.items > self._most:
            raise limits.PastLimit(
                f"The Avro file claims more than {_MOST_ITEMS:,} values that take no bytes, such as the nulls of an "
                "array<null>. It is probably damaged; if not, export it without that field."
            )

    def iter_array(self) -> Iterator[None]:
        for _ in super().iter_array():
            self.count()
            yield
