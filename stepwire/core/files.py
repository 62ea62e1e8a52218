"""A user's file as the client read it. Services see contents, never paths."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from stepwire.core import limits
from stepwire.errors import InvalidInputError, LimitError

_YAML_BYTES = 64 << 10


@dataclass(frozen=True)
class File:
    """A file's base name and contents."""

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

    def is_yaml(self) -> bool:
        return self.name.lower().endswith((".yaml", ".yml"))

    def mapping(self) -> dict[str, Any]:
        """A YAML file's keys, in lower case, with their values."""
        import yaml  # slow to import

        if len(self.content) > _YAML_BYTES:
            raise LimitError(f"{self.name} is over the limit of {_YAML_BYTES >> 10} KiB for YAML")
        try:
            if any(isinstance(event, yaml.AliasEvent) for event in yaml.parse(self.text())):
                raise self.error("YAML aliases are not supported")  # they can expand without end
            document = yaml.safe_load(self.text())
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            raise self.error(f"this is not YAML: {error.problem}", line) from None
        except (yaml.YAMLError, RecursionError, OverflowError, ValueError) as error:
            if isinstance(error, InvalidInputError):
                raise
            raise self.error(f"this is not YAML: {error}") from None
        if not isinstance(document, dict):
            raise self.error("this should be lines of KEY: VALUE")
        return {str(key).lower(): value for key, value in document.items()}

    def error(self, cause: str, line: int | None = None) -> InvalidInputError:
        place = self.name if line is None else f"{self.name}, line {line}"
        return InvalidInputError(f"{place}: {cause}")


def read_with_companions(options: Mapping[str, Any], files: set[str]) -> dict[str, Any]:
    """Read the options named in `files`. A YAML file may give the paths of those left unset."""
    paths = {k: v for k, v in options.items() if k in files and not isinstance(v, File | None)}
    read = {key: File.read(str(path)) for key, path in paths.items()}
    for key, path in paths.items():
        named = read[key].mapping() if read[key].is_yaml() else {}
        for other in named.keys() & files - paths.keys():
            read[other] = File.read(Path(path).expanduser().parent / str(named[other]))
    return {**options, **read}
