"""When to learn, and the state of the compiled path."""

from contextlib import suppress

import numpy as np

from streamkm.formats.columns import Columns
from streamkm.formats.fast.learn import MOST_HOLES, Learner
from streamkm.formats.fast.match import UNKNOWN_NAME, UNKNOWN_SHAPE, Rules, match, sort
from streamkm.formats.fast.order import MOST_MEMBERS
from streamkm.formats.fast.scan import PADDING
from streamkm.formats.fast.subsets import Families, is_sound, loosened
from streamkm.formats.fast.templates import LOOSE, Template, Templates
from streamkm.formats.fast.walk import Scratch
from streamkm.formats.holes import Piece, Syntax
from streamkm.formats.parsers import Parser
from streamkm.formats.points import RefusalError
from streamkm.formats.settings import InputSettings
from streamkm.formats.vocabulary import Vocabulary
from streamkm.records import Messages

# Learning a message costs about fifteen general decodings. Past a first allowance of bytes, only this share
# of what the general path reads is learned, so that a stream whose shapes never recur loses little.
_ALLOWANCE = 2 << 20
_SHARE = 1 / 32
_OVERHEAD = 200  # of learning a piece, as bytes
_LONGEST_PIECE = 1 << 19


class FastPath:
    def __init__(self, settings: InputSettings, parser: Parser, vocabulary: Vocabulary) -> None:
        self.templates = Templates()
        self._parser, self._vocabulary = parser, vocabulary
        self._learner = Learner(parser, vocabulary)
        self._families = Families()
        self._credit = float(_ALLOWANCE)
        limits = settings.limits
        self._longest_name = limits.name_length
        self._rules = Rules(int(parser.syntax), settings.whole, limits.message_bytes, limits.values)
        self._scratch = Scratch(
            text=np.empty(limits.message_bytes + PADDING, np.uint8),
            spare=np.empty(limits.message_bytes + PADDING, np.uint8),
            name_length=np.zeros(1, np.int64),
            members=np.empty((5, MOST_MEMBERS), np.int64),
            forks=np.empty((256, 3), np.int64),
            spans=np.empty((MOST_HOLES, 2), np.int64),
            numbers=np.empty(MOST_HOLES),
        )

    def read(self, messages: Messages, first: int, out: Columns) -> tuple[int, bool]:
        """Read from `first` up to a message that needs the general path; say too if its shape is new."""
        batch = messages.data, messages.start, messages.end, messages.time
        tables = self.templates.tables
        retried = None  # a message that names many new entities is quicker on the general path
        while True:
            first, verdict = match(
                batch, first, self._rules, tables, self._vocabulary.table, self._scratch, out
            )
            if verdict != UNKNOWN_NAME or first == retried or not self._enrol():
                return first, verdict == UNKNOWN_SHAPE
            retried = first

    def learn(self, payload: bytes) -> None:
        """Study a message that has decoded, both as it is and with its keys sorted."""
        if self._credit <= 0:
            self._credit += _SHARE * len(payload)
            return
        self._credit -= _SHARE * len(payload)  # for the search, even if it finds nothing to learn
        with suppress(RefusalError):
            for piece in dict.fromkeys(self._parser.pieces(payload)):
                if piece.punctuation:
                    self._add(piece)
                elif self._credit > 0 and len(piece.text) <= _LONGEST_PIECE and self._is_new(piece):
                    self._credit -= len(piece.text) + _OVERHEAD
                    for text in dict.fromkeys([piece.text, self._sorted(piece.text)]):
                        template = self._add(piece._replace(text=text))
                    if template and self._parser.syntax is Syntax.JSON:
                        self._widen(piece, template)

    def _enrol(self) -> bool:
        """Give a code to the name that the kernel stopped at, if it is a valid one."""
        try:
            name = self._scratch.spare[: self._scratch.name_length[0]].tobytes().decode()
        except UnicodeDecodeError:
            return False
        if valid := len(name) <= self._longest_name:
            self._vocabulary.of_name(name)
        return valid

    def _add(self, piece: Piece) -> Template | None:
        if template := self._learner.template(piece):
            self.templates.add(template, int(piece.before), piece.after)
        return template

    def _widen(self, piece: Piece, shape: Template) -> None:
        union = self._families.union(piece.text, shape)
        if not union or len(union) > min(_LONGEST_PIECE, self._rules.most_bytes):
            return
        self._credit -= len(union)
        template = self._learner.template(piece._replace(text=self._sorted(union)))
        if template and is_sound(template := loosened(template), piece, self._parser):
            self.templates.add(template, piece.before + LOOSE, piece.after)

    def _is_new(self, piece: Piece) -> bool:
        return self.read(Messages.of([piece.head + piece.text + piece.tail]), 0, Columns.empty())[1]

    def _sorted(self, text: bytes) -> bytes:
        self._scratch.text[: len(text) + PADDING] = np.frombuffer(text + bytes(PADDING), np.uint8)
        sort(len(text), self._rules.syntax, self._scratch)
        return self._scratch.text[: len(text)].tobytes()
