"""An input that can be read more than once, wherever it comes from."""

import gzip
import os
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import BinaryIO, cast

from streamkm.errors import UserError

HEAD_BYTES = 1 << 20


@dataclass(frozen=True)
class Source:
    name: str
    file: BinaryIO

    def stream(self) -> BinaryIO:
        """The content from its start, decompressed. This ends any earlier stream."""
        self.file.seek(0)
        zipped = self.file.read(2) == b"\x1f\x8b"
        self.file.seek(0)
        return cast(BinaryIO, gzip.GzipFile(fileobj=self.file, mode="rb")) if zipped else self.file

    def head(self) -> bytes:
        return self.stream().read(HEAD_BYTES)

    def progress(self) -> float:
        """The share of the file that the stream has passed."""
        return self.file.tell() / max(os.fstat(self.file.fileno()).st_size, 1)


@contextmanager
def opened(name: str) -> Iterator[Source]:
    """Open a file, or standard input for `-`. A pipe is first copied to a temporary file."""
    with ExitStack() as stack:
        try:
            file = sys.stdin.buffer if name == "-" else stack.enter_context(Path(name).open("rb"))
        except OSError as error:
            raise UserError(f"Cannot read {name}: {error.strerror}.") from error
        if file.isatty():
            raise UserError("Name a file, or pipe one to standard input.")
        source = Source("standard input" if name == "-" else name, file)
        if not file.seekable() or file.tell():
            source = Source(source.name, stack.enter_context(spooled(file)))
        try:
            yield source
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise UserError(f"The gzip data in {source.name} is damaged or cut short: {error}.") from error


@contextmanager
def spooled(stream: BinaryIO) -> Iterator[BinaryIO]:
    with tempfile.TemporaryFile() as copy:
        shutil.copyfileobj(stream, copy)
        copy.flush()
        yield cast(BinaryIO, copy)
