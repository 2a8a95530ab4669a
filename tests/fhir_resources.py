"""Small FHIR resources, of the patient `p` and the encounter `e` unless they are told otherwise."""

from specs import at

LOINC, SNOMED = "http://loinc.org", "http://snomed.info/sct"


def when(text):
    return at(text).isoformat()


def coded(*codes, system=LOINC, **more):
    return {"coding": [{"system": system, "code": code} for code in codes], **more}


def event(kind, name, saved=None, version=None, **more):
    meta = {"lastUpdated": saved and when(saved), "versionId": version}
    links = {"subject": {"reference": "Patient/p"}, "encounter": {"reference": "Encounter/e"}}
    return {"resourceType": kind, "id": name, "meta": {k: v for k, v in meta.items() if v}} | links | more


def reading(name, code, value, unit="/min", **more):
    quantity = {"valueQuantity": {"value": value, "unit": unit}} if value is not None else {}
    own = {"status": "final", "code": coded(code), "effectiveDateTime": when("11:00")}
    return event("Observation", name, **own | quantity | more)


def pressure(name, high, low, **more):
    values = {"8480-6": high, "8462-4": low}
    parts = [{"code": coded(c), "valueQuantity": {"value": v, "code": "mm[Hg]"}} for c, v in values.items()]
    return reading(name, "85354-9", None, component=parts, **more)


def stay(name="e", **more):
    period = {"start": when("10:00"), "end": when("2024-03-06 10:00")}
    return event("Encounter", name, **{"status": "finished", "class": {"code": "IMP"}, "period": period} | more)


def deletion(url, time):
    entry = [{"request": {"method": "DELETE", "url": url}}]
    return {"resourceType": "Bundle", "type": "transaction", "meta": {"lastUpdated": when(time)}, "entry": entry}


PATIENT = {"resourceType": "Patient", "id": "p", "gender": "female", "birthDate": "1964-03-02"}
