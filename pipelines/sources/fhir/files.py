"""The resources in a file of NDJSON or in a Bundle, each as one line of JSON."""

import json
import re
from collections.abc import Iterator
from typing import Any

import polars as pl

from ....schemas.errors import UnreadableFileError
from ..delimited import BLOCK_BYTES
from ..streams import File, open_text

_NOT_JSON = "The file is cut off, or is neither a FHIR Bundle nor NDJSON, which has one whole resource on each line."
# A Bundle is parsed whole, which takes several times its size in memory.
_BUNDLE_MEGABYTES = 256
_TYPE = r'"resourceType"\s*:\s*"([^"]*)"'


def resources_by_type(path: File) -> Iterator[tuple[str, pl.Series]]:
    """Blocks of resources of one type. A Bundle's request to delete something is given the type `Deletion`."""
    for lines in _blocks(path):
        # Most lines are one plain resource, and need no parsing in Python.
        nested = (lines.str.count_matches('"resourceType"', literal=True) > 1) | lines.str.contains('"Bundle"')
        opened = [line for text in lines.filter(nested) for line in _opened(_parsed(text))]
        rows = pl.DataFrame({"line": lines.filter(~nested).append(pl.Series(opened, dtype=pl.String))})
        for (kind,), group in rows.group_by(kind=pl.col("line").str.extract(_TYPE), maintain_order=True):
            if kind is None:
                continue
            if not re.fullmatch("([A-Z][a-z]+)+", str(kind)):
                raise UnreadableFileError("A resourceType is not spelt as FHIR spells them, such as Observation.")
            yield str(kind), group["line"]


def _blocks(path: File) -> Iterator[pl.Series]:
    with open_text(path, None, _BUNDLE_MEGABYTES) as text:
        first = next((line for line in iter(text.readline, "") if not line.isspace()), "")
        if first and not _is_object(first):
            rest = text.read(_BUNDLE_MEGABYTES * 10**6)
            if text.read(1):
                raise UnreadableFileError(
                    f"The file is no NDJSON, and is over a Bundle's limit of {_BUNDLE_MEGABYTES} MB. Send it as "
                    "NDJSON, or as several Bundles."
                )
            yield pl.Series(list(_opened(_parsed(first + rest))), dtype=pl.String)
            return
        block = [first, *text.readlines(BLOCK_BYTES)]
        while block:
            lines = pl.Series(block).str.strip_chars()
            lines = lines.filter(lines != "")
            if not (lines.str.starts_with("{") & lines.str.ends_with("}")).all():
                raise UnreadableFileError(_NOT_JSON)
            yield lines
            block = text.readlines(BLOCK_BYTES)


def _is_object(line: str) -> bool:
    try:
        return isinstance(json.loads(line), dict)
    except json.JSONDecodeError:
        return False


def _parsed(text: str) -> Any:
    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        raise UnreadableFileError(f"{_NOT_JSON} {error.msg}.") from None


def _opened(content: Any) -> Iterator[str]:
    """Each resource in a Bundle or a list, with the references that only the Bundle explains made plain."""
    if isinstance(content, list):
        yield from (line for item in content for line in _opened(item))
    elif isinstance(content, dict) and content.get("resourceType") == "Bundle":
        try:
            yield from _entries(content)
        except (AttributeError, TypeError, KeyError):
            raise UnreadableFileError("A Bundle's entries are not in the shape of FHIR R4.") from None
    elif isinstance(content, dict) and "resourceType" in content:
        # A contained resource has a type too, which must not be taken for that of the whole.
        yield json.dumps({"resourceType": content["resourceType"]} | content)


def _entries(bundle: dict[str, Any]) -> Iterator[str]:
    entries, names = bundle.get("entry", []), {}
    for entry in entries:
        if (resource := entry.get("resource")) and (url := entry.get("fullUrl", "")).startswith("urn:"):
            name = f"{resource['resourceType']}/{resource.setdefault('id', url.rpartition(':')[2])}"
            names[json.dumps(url)] = json.dumps(name)
    for entry in entries:
        if entry.get("request", {}).get("method") == "DELETE":
            times = (entry.get("response", {}).get("lastModified"), bundle.get("meta", {}).get("lastUpdated"))
            time = next(filter(None, times), bundle.get("timestamp"))
            yield json.dumps({"resourceType": "Deletion", "url": entry["request"]["url"], "time": time})
        else:
            for line in _opened(entry.get("resource")):
                yield re.sub(r'"urn:[\w:.-]+"', lambda found: names.get(found[0], found[0]), line)
