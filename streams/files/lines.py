"""UTF-8 text in blocks of whole lines."""

from collections.abc import Callable
from gzip import GzipFile
from io import BufferedReader, BytesIO, TextIOWrapper

from trueward.streams.files.layout import FileError

MAX_LINE_CHARS = 1 << 20


class Lines:
    """Counts the lines that it hands out, and ends each with a line feed."""

    def __init__(
        self, content: BufferedReader | BytesIO | GzipFile, progress: Callable[[], float]
    ) -> None:
        # Bad bytes are let through as far as `read`, which knows their line.
        self._text = TextIOWrapper(content, encoding="utf-8-sig", errors="surrogateescape")
        self.progress = progress
        self.count = 0

    def read(self, chars: int = 0) -> bytes:
        """The next `chars` characters and the rest of their line; empty at the end of the file."""
        start, rest = self._text.read(chars), self._text.readline(MAX_LINE_CHARS)
        text = start + rest
        try:
            block = text.encode()
        except UnicodeEncodeError as error:
            line = self.count + text.count("\n", 0, error.start) + 1
            byte = text[error.start].encode(errors="surrogateescape").hex()
            raise FileError(f"line {line}: byte 0x{byte} is not UTF-8; save as UTF-8") from None
        if block and not block.endswith(b"\n"):
            block += b"\n"
        self.count += block.count(b"\n")
        if len(rest) == MAX_LINE_CHARS:
            raise FileError(
                f"line {self.count} is longer than {MAX_LINE_CHARS:,} characters; "
                "write one event per line"
            )
        return block
