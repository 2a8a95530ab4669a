"""Finding forgotten patients in FHIR resources as a server sent them."""

import json
import re
from typing import Any

from ..traces import Forgotten

_REFERENCE = re.compile(r"\b(Patient|Encounter)/([\w.-]+)|urn:uuid:([\w-]+)")
_ANY_ID = re.compile(r'(?:Patient/|Encounter/|urn:uuid:|"id"\s*:\s*")([\w.-]+)')


def line_without(line: str, gone: Forgotten) -> str:
    """A line of NDJSON as it was, or empty if it is about the forgotten, or without what it says of them."""
    everyone = gone.everyone
    if not any(gone.has(text, everyone) for text in _ANY_ID.findall(line)):
        return line
    resource = json.loads(line)
    if resource.get("resourceType") == "Bundle":
        resource["entry"] = [e for e in resource.get("entry", []) if not _is_theirs(e.get("resource", e), gone)]
    elif _is_theirs(resource, gone):
        return ""
    text = _REFERENCE.sub(lambda found: "" if _names(found, gone) else found[0], json.dumps(resource))
    return line if json.loads(text) == json.loads(line) else f"{text}\n"


def _is_theirs(resource: dict[str, Any], gone: Forgotten) -> bool:
    """Another patient's resource may name them too, as a relative or a donor."""
    if resource.get("resourceType") == "Patient":
        return gone.has(str(resource.get("id")), gone.patients)
    about = resource.get("subject") or resource.get("patient")
    references = list(_REFERENCE.finditer(json.dumps(about))) or _REFERENCE.finditer(json.dumps(resource))
    return any(_names(found, gone) for found in references)


def _names(reference: re.Match[str], gone: Forgotten) -> bool:
    kind, plain, uuid = reference.groups()
    return gone.has(plain or uuid, {"Patient": gone.patients, "Encounter": gone.encounters}.get(kind, gone.everyone))
