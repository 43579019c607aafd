"""Writes protobuf's wire format: single messages, and many of one layout at once with NumPy."""

import functools
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

_VARINT, _FIXED64, _SIZED = 0, 1, 2


@functools.lru_cache(1024)
def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


@functools.cache
def _key(number: int, wire_type: int) -> bytes:
    return _varint(number << 3 | wire_type)


def field(number: int, content: int | str | bytes) -> bytes:
    """An integer, a text, or a message."""
    if isinstance(content, int):
        return _key(number, _VARINT) + _varint(content % (1 << 64))
    body = content.encode() if isinstance(content, str) else content
    return _key(number, _SIZED) + _varint(len(body)) + body


class Block(NamedTuple):
    """Some bytes of each message."""

    content: bytes | NDArray[Any]  # the same for all, or an item for each
    sizes: NDArray[Any] | None = None  # how many of each item's bytes count, if not all

    @property
    def width(self) -> int:
        return len(self.content) if isinstance(self.content, bytes) else self.content.itemsize


def _items(rows: NDArray[Any], offset: int, width: int) -> NDArray[Any]:
    """These bytes of each row, as one item. NumPy copies that ten times as fast as a narrow slice."""
    return np.ndarray(len(rows), f"V{width}", rows, offset, rows.strides[:1])


class Options:
    """Fields that have been written ahead, for each message to choose from."""

    def __init__(self, options: Sequence[bytes]) -> None:
        self._sizes = np.array([len(option) for option in options])
        self._table = np.array(options, f"S{self._sizes.max()}").view(f"V{self._sizes.max()}")

    def at(self, positions: NDArray[Any]) -> Block:
        return Block(self._table[positions], self._sizes[positions])


def _varints(values: NDArray[Any]) -> Block:
    """Of up to 56 bits. All are as long as the largest, which the format allows."""
    width, spread = min(len(_varint(int(values.max()))), 8), values.astype("<u8")
    for upper, shift in ((0x00FFFFFFF0000000, 4), (0x0FFFC0000FFFC000, 2), (0x3F803F803F803F80, 1)):
        spread += (spread & np.uint64(upper)) * np.uint64((1 << shift) - 1)
    return Block(_items(spread | np.uint64(int.from_bytes(b"\x80" * (width - 1), "little")), 0, width))


def integers(number: int, values: NDArray[Any]) -> list[Block]:
    """None may be negative."""
    return [Block(_key(number, _VARINT)), _varints(values)]


def fixed(number: int, values: NDArray[Any], present: NDArray[np.bool_] | None = None) -> list[Block]:
    """Doubles, or integers of 64 bits."""
    blocks = [Block(_key(number, _FIXED64)), Block(values.view("V8"))]
    return blocks if present is None else [block._replace(sizes=present * block.width) for block in blocks]


def messages(number: int, blocks: list[Block]) -> list[Block]:
    sizes = sum(block.width if block.sizes is None else block.sizes for block in blocks)
    return [
        Block(_key(number, _SIZED)),
        Block(_varint(sizes)) if isinstance(sizes, int) else _varints(sizes),
        *blocks,
    ]


def written(blocks: list[Block], count: int) -> bytes:
    layout = b"".join(
        block.content if isinstance(block.content, bytes) else bytes(block.width) for block in blocks
    )
    rows = np.tile(np.frombuffer(layout, np.uint8), (count, 1))
    kept, at = np.ones(rows.shape, bool), 0
    for block in blocks:
        if not isinstance(block.content, bytes):
            _items(rows, at, block.width)[:] = block.content
        if block.sizes is not None and block.sizes.min() < block.width:
            masks = np.arange(block.width) < np.arange(block.width + 1)[:, None]
            _items(kept, at, block.width)[:] = _items(masks, 0, block.width)[block.sizes]
        at += block.width
    return (rows if kept.all() else rows[kept]).tobytes()
