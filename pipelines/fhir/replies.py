"""Reading a FHIR server's replies: manifests, outcomes and pages of results."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import UTC, datetime
from email.utils import parsedate_to_datetime
from typing import Any

from pydantic import AliasChoices, AwareDatetime, BaseModel, Field

Resource = dict[str, Any]

TRANSIENT = frozenset({"transient", "lock-error", "no-store", "timeout", "incomplete", "throttled"})

# An issue's text may quote a patient's record, so only its code is shown, and only if FHIR defines that code.
_ISSUE_TYPES = TRANSIENT | {
    *("invalid", "structure", "required", "value", "invariant", "security", "login", "unknown", "expired"),
    *("forbidden", "suppressed", "processing", "not-supported", "duplicate", "multiple-matches", "not-found"),
    *("deleted", "too-long", "code-invalid", "extension", "too-costly", "business-rule", "conflict", "exception"),
}
# The versions of these are told apart by nothing but the time of their last change.
UNDATED_TYPES = ("Encounter", "Patient", "Location", "Medication", "Bundle")
# These say who the patients are.
PEOPLE = ("Patient", "Encounter", "Group", "List")


class ExportFile(BaseModel):
    url: str
    type: str | None = None
    count: int | None = None


class Manifest(BaseModel):
    """One page of what an export has made, in the words of Bulk Data 1 to 4."""

    time: AwareDatetime = Field(validation_alias="transactionTime")
    needs_token: bool = Field(validation_alias="requiresAccessToken")
    output: list[ExportFile] = []
    deleted: list[ExportFile] = []
    errors: list[ExportFile] = Field(default=[], validation_alias=AliasChoices("outcome", "error"))


def instant(time: datetime) -> str:
    """A time as FHIR writes it, rounded down to the second. It has no + that a URL would have to escape."""
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}"


def http_date(text: str | None) -> datetime | None:
    with suppress(ValueError):
        time = parsedate_to_datetime(text or "")
        return time if time.tzinfo else time.replace(tzinfo=UTC)
    return None


def retry_after(text: str | None, now: datetime) -> float | None:
    """The seconds that a Retry-After header asks for, whether it gives them or a date."""
    if text and re.fullmatch(r"[0-9]+(\.[0-9]+)?", text):
        return float(text)
    then = http_date(text)
    return max((then - now).total_seconds(), 0) if then else None


def error_codes(resource: Resource) -> list[str]:
    """The code of each error in an OperationOutcome. Warnings are no errors."""
    errors = (issue for issue in resource.get("issue", []) if issue.get("severity") in ("error", "fatal"))
    return [issue["code"] if issue.get("code") in _ISSUE_TYPES else "other" for issue in errors]


def next_page(page: Resource) -> str | None:
    """Where a Bundle or a manifest goes on."""
    links = page.get("link", []) if page.get("resourceType", "Bundle") == "Bundle" else []
    return next((link["url"] for link in links if link.get("relation") == "next"), None)


def resources_in(page: Resource) -> Iterator[Resource]:
    """The results on a page. A deletion in a history becomes a Bundle like those in an export's `deleted` files."""
    if page.get("resourceType") != "Bundle":
        yield page
        return
    for entry in page.get("entry", []):
        if entry.get("request", {}).get("method") == "DELETE":
            time = entry.get("response", {}).get("lastModified")
            meta = {"meta": {"lastUpdated": time}} if time else {}
            yield {"resourceType": "Bundle", "type": "transaction", "entry": [{"request": entry["request"]}]} | meta
        elif "resource" in entry:
            yield entry["resource"]


def dated(resource: Resource, fetched: datetime) -> Resource:
    """The resource, with the time of fetching for its last change if it needs one and the server keeps none."""
    if resource.get("resourceType") not in UNDATED_TYPES:
        return resource
    return resource | {"meta": {"lastUpdated": instant(fetched)} | resource.get("meta", {})}


def patients_lacking(resources: Iterable[Resource]) -> set[str]:
    """The ids of the patients whom an Encounter, a Group or a List names, but whose Patient is not here."""
    named, present = set[str](), set[str]()
    for resource in resources:
        if resource.get("resourceType") == "Patient":
            present.add(resource.get("id", ""))
        elif resource.get("resourceType") in PEOPLE:
            named |= patients_named(resource)
    return named - present


def patients_named(resource: Resource) -> set[str]:
    """The ids of the patients that an Encounter, a Group or a List puts in the census."""
    references = [
        resource.get("subject", {}),
        *(member.get("entity", {}) for member in resource.get("member", []) if not member.get("inactive")),
        *(entry.get("item", {}) for entry in resource.get("entry", []) if not entry.get("deleted")),
    ]
    found = (re.search(r"(?:^|/)Patient/([^/?]+)", reference.get("reference", "")) for reference in references)
    return {match[1] for match in found if match}
