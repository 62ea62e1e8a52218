"""Tells a misspelt name from one more name in a series."""

import re
from collections.abc import Iterable
from itertools import product

_WORD_BREAK = re.compile(r"(?<=[a-z])(?=[A-Z])|(?<=[^\W_])(?:[ _]|-(?!\d))(?=[^\W_])")
_TOKEN = re.compile(r"[^\W\d_]+|-?\d+|[^\0]")
_SHORTEST_WORD = 4  # letters; shorter words are often a letter apart on purpose


class Spelling:
    """Finds typos of known names. A number, or a word in a series (roomA, roomB), is never one."""

    def __init__(self, names: Iterable[str]) -> None:
        self._names = {_tokens(name): name for name in names}
        self._words = {token for tokens in self._names for token in tokens if token.isalpha()}
        self._letters = set("".join(self._words))

    def meant(self, name: str) -> str | None:
        """The known name that differs only in how its words are joined, or by one typing slip."""
        tokens = _tokens(name)
        for at, word in enumerate(tokens):
            if word.isalpha() and word not in self._words:
                near = self._near(word)
                if len(near) != 1 or self._near(right := near.pop()):
                    return None
                if max(len(word), len(right)) < _SHORTEST_WORD and not _swapped(word, right):
                    return None
                return self._names.get((*tokens[:at], right, *tokens[at + 1 :]))
        return self._names.get(tokens)

    def _near(self, word: str) -> set[str]:
        """The known words that have a letter more, less or different, or two swapped."""
        splits = [(word[:at], word[at:]) for at in range(len(word) + 1)]
        edits = {head + tail[1::-1] + tail[2:] for head, tail in splits}
        for (head, tail), letter in product(splits, ["", *self._letters]):
            edits |= {head + letter + tail, head + letter + tail[1:]}
        return (edits & self._words) - {word}


def _swapped(word: str, other: str) -> bool:
    return len(set(word)) > 2 and sorted(word) == sorted(other)


def _tokens(name: str) -> tuple[str, ...]:
    return tuple(_TOKEN.findall(_WORD_BREAK.sub("\0", name).casefold()))
