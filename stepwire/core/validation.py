"""Options and settings as pydantic models, with errors written for the person who typed them."""

from collections.abc import Mapping
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from stepwire.errors import InvalidInputError, unknown


class Fields(BaseModel):
    """The base class of options and settings. Each field's docstring is its help text."""

    model_config = ConfigDict(
        frozen=True,
        allow_inf_nan=False,
        coerce_numbers_to_str=True,
        use_attribute_docstrings=True,
        defer_build=True,
    )

    @classmethod
    def parse(cls, values: Mapping[str, Any], kind: str) -> Self:
        """Check `values`. `kind` is what messages call one, such as "option"."""
        for name in values:
            if name not in cls.model_fields:
                raise InvalidInputError(unknown(kind, name, cls.model_fields))
        try:
            return cls.model_validate(values)
        except ValidationError as error:
            raise InvalidInputError(explain(error, kind)) from None


def explain(error: BaseException | None, kind: str) -> str:
    """The first problem in a pydantic error, as one line. Any other error gives ""."""
    if not isinstance(error, ValidationError):
        return ""
    problem = error.errors()[0]
    cause = problem["msg"].removeprefix("Value error, ").replace("Input should", "should")
    if not problem["loc"]:
        return cause
    if problem["type"] == "dataclass_type":
        cause = "should be a file's contents, which the client reads, and not its path"
    if problem["type"] == "missing":
        return f"{kind} {problem['loc'][0]} is missing"
    return f"{kind} {problem['loc'][0]}={problem['input']!r:.100}: {cause}"
