"""A user's file as the client read it. Services see contents, never paths."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from stepwire import limits
from stepwire.errors import InvalidInputError, LimitError


@dataclass(frozen=True)
class File:
    name: str
    content: bytes = field(repr=False)

    @classmethod
    def read(cls, path: str | Path) -> Self:
        try:
            with Path(path).expanduser().open("rb") as file:
                content = file.read(limits.FILE_BYTES + 1)
        except OSError as error:
            raise InvalidInputError(f"cannot read {path}: {error.strerror}") from None
        if len(content) > limits.FILE_BYTES:
            raise LimitError(f"{path} is over the limit of {limits.FILE_BYTES >> 20} MiB")
        return cls(Path(path).name, content)

    def text(self) -> str:
        try:
            return self.content.decode("utf-8-sig")
        except UnicodeDecodeError:
            raise self.error("this is not UTF-8 text; save it as UTF-8") from None

    def error(self, cause: str, line: int | None = None) -> InvalidInputError:
        place = self.name if line is None else f"{self.name}, line {line}"
        return InvalidInputError(f"{place}: {cause}")
