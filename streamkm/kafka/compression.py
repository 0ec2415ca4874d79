"""Kafka's four codecs, with a bound on their output. The client's own decoders have none."""

import zlib

import cramjam
import lz4.frame
import numpy as np
import zstandard

LIMIT = 64 << 20  # for one batch
ENOUGH = 32 << 20  # for one step

_NONE, _GZIP, _SNAPPY, _LZ4, _ZSTD = range(5)
_SMALL_LZ4 = 4096  # LZ4 grows at most 255-fold, so these can go to a decoder that is quicker but unbounded
_ERRORS = cramjam.DecompressionError, zstandard.ZstdError, zlib.error, RuntimeError, MemoryError, ValueError
_XERIAL = b"\x82SNAPPY\0"


class InflationError(Exception):
    def __init__(self, too_large: bool) -> None:
        self.too_large = too_large


class Inflater:
    """Gathers decompressed blocks in a buffer that it uses again and again."""

    def __init__(self) -> None:
        self._buffer = np.empty(ENOUGH + LIMIT + 1, np.uint8).data  # takes no memory until it is written to
        self._zstd = zstandard.ZstdDecompressor()
        self.size = 0

    def add(self, codec: int, block: memoryview) -> None:
        """Append a block, or raise `InflationError` and append nothing. `size` must be below `ENOUGH`."""
        try:
            size = self._decompress(codec, block, self._buffer[self.size : self.size + LIMIT + 1])
        except _ERRORS as error:
            raise InflationError("whole buffer" in str(error) or "is smaller than" in str(error)) from None
        if size > LIMIT:
            raise InflationError(too_large=True)
        self.size += size

    def take(self) -> bytes:
        size, self.size = self.size, 0
        return bytes(self._buffer[:size])

    def _decompress(self, codec: int, block: memoryview, room: memoryview) -> int:
        if codec == _NONE:
            return _put(block, room)
        if codec == _GZIP:
            return _gzip(block, room)
        if codec == _SNAPPY:
            return _snappy(block, room)
        if codec == _LZ4:
            if len(block) <= _SMALL_LZ4:
                return _put(lz4.frame.decompress(block), room)
            return cramjam.lz4.decompress_into(block, room)
        if codec == _ZSTD:
            return self._zstd.stream_reader(block, read_across_frames=True).readinto(room)
        raise ValueError("unknown codec")


def _put(data: bytes | memoryview, room: memoryview) -> int:
    room[: len(data)] = data
    return len(data)


def _gzip(block: bytes | memoryview, room: memoryview) -> int:
    size = 0
    while block and size < len(room):
        member = zlib.decompressobj(16 + zlib.MAX_WBITS)
        size += _put(member.decompress(block, len(room) - size), room[size:])
        block = member.unused_data
    return size


def _snappy(block: memoryview, room: memoryview) -> int:
    """librdkafka writes one block. Java writes a 16-byte header, then each block after its length."""
    if block[:8] != _XERIAL:
        return cramjam.snappy.decompress_raw_into(block, room)
    at, size = 16, 0
    while at < len(block):
        end = at + 4 + int.from_bytes(block[at : at + 4])
        size += cramjam.snappy.decompress_raw_into(block[at + 4 : end], room[size:])
        at = end
    return size
