"""The base of every section of a settings or mapping file."""

import tomllib
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, ConfigDict, ValidationError

from ..errors import LungcastError


class Section(BaseModel):
    # A misspelt key is an error, so that it cannot leave a default silently in force.
    model_config = ConfigDict(extra="forbid", frozen=True, use_attribute_docstrings=True, defer_build=True)

    @classmethod
    def parse(cls, content: dict[str, Any], origin: str) -> Self:
        try:
            return cls.model_validate(content)
        except ValidationError as error:
            faults = [
                f"{'.'.join(map(str, fault['loc']))}: {fault['msg'].removeprefix('Value error, ')}".removeprefix(": ")
                for fault in error.errors()
            ]
            unknown = "Extra inputs are not permitted", "there is no such key"
            raise LungcastError(f"In {origin}, {'; '.join(faults).replace(*unknown)}.") from None


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (tomllib.TOMLDecodeError, UnicodeDecodeError) as error:
        raise LungcastError(f"{path} is not valid TOML in UTF-8: {error}") from None
