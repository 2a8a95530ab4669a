"""The tables of what is measured, diagnosed, done, given and deleted."""

from datetime import timedelta

import polars as pl

from ....schemas.concepts import CONCEPTS as DICTIONARY
from ....schemas.concepts import PAIR_ALIASES
from .elements import (
    CONCEPT,
    CONCEPTS,
    IDENTIFIERS,
    ITEM,
    PERIOD,
    QUANTITY,
    REFERENCE,
    Shape,
    at,
    code,
    codes,
    first,
    id_in,
    instant,
    parsed,
    shape,
    unit,
    words,
)

_LOINC = "http://loinc.org"
_KNOWN = [*PAIR_ALIASES, *(name for concept in DICTIONARY.values() for name in (*concept.loinc, *concept.relatives))]
_PULSE_OXIMETRY = "59408-5"
_REVISED = ["amended", "corrected", "entered-in-error", "cancelled", "not-done", "refuted", "revoked"]
# A resource that was last saved so long after its event has been moved between servers, not charted late.
_MIGRATION = timedelta(days=30)
_VALUE = shape(
    "valueInteger", "valueString", code=CONCEPT, valueQuantity=QUANTITY, valueCodeableConcept=CONCEPT
).to_schema()
_STATUS, _UPDATED = pl.col("status"), pl.col("lastUpdated")


def observations(lines: pl.Series) -> pl.DataFrame:
    """One row for each value: that of the observation itself, and that of each of its components."""
    times = ("effectiveDateTime", "effectiveInstant")
    parts = {"category": CONCEPTS, "specimen": REFERENCE, "component": pl.List(pl.Struct(_VALUE)), **_VALUE}
    rows = _events(lines, *times, "issued", effectivePeriod=PERIOD, **parts)
    # What is measured over a period, as urine is, is not known before its end.
    time = pl.coalesce(*times, at("effectivePeriod.end"), at("effectivePeriod.start"))
    shared = _shared(time, pl.col("issued")) | {"categories": codes("category")}
    rows = rows.with_columns(**shared, specimen=id_in("specimen", "Specimen"))
    own = rows.select(*shared, "specimen", **_value(), part=pl.lit(None, pl.String))
    own = own.filter(pl.col("value").is_not_null() | (rows["component"].list.len().fill_null(0) == 0))
    components = rows.select(*shared, "specimen", "component").explode("component").drop_nulls("component")
    components = components.unnest("component").select(*shared, "specimen", **_value())
    return pl.concat([own, components.with_columns(part=pl.col("code").str.replace_all("/", "_"))])


def _value() -> dict[str, pl.Expr]:
    codings, its_code = at("code.coding"), at("code", ITEM)
    loinc = codings.list.eval(pl.when(at("system", ITEM) == _LOINC, its_code.is_in(_KNOWN)).then(its_code))
    # Pulse oximetry must carry the code of arterial saturation too.
    known = pl.when(loinc.list.contains(_PULSE_OXIMETRY)).then(pl.lit(_PULSE_OXIMETRY))
    known = known.otherwise(loinc.list.drop_nulls().list.first())
    quantity, answer = pl.col("valueQuantity"), pl.col("valueCodeableConcept")
    number = at("comparator", quantity).fill_null("") + at("value", quantity)
    return {
        "system": pl.when(known.is_null()).then(at("system", codings.list.first())).otherwise(pl.lit(_LOINC)),
        "code": pl.coalesce(known, at("code", codings.list.first()), at("code.text")),
        "value": pl.coalesce(number, "valueInteger", "valueString", words(answer), code(answer)),
        "unit": unit(quantity),
    }


def conditions(lines: pl.Series) -> pl.DataFrame:
    """One row for each of a diagnosis's codes."""
    rows = _events(lines, "onsetDateTime", "recordedDate", code=CONCEPT, onsetPeriod=PERIOD, verificationStatus=CONCEPT)
    rows = rows.with_columns(status=code(pl.col("verificationStatus")))
    onset, recorded = pl.coalesce("onsetDateTime", at("onsetPeriod.start")), pl.col("recordedDate")
    time = pl.coalesce(pl.when(onset.str.len_bytes() >= len("2000-01-01")).then(onset), recorded)
    # An entry on the problem list names no encounter, and without a time it would find none.
    time = time.fill_null(pl.when(at("encounter.reference").is_null()).then(_UPDATED))
    # Diagnoses are coded long after their onset, so no delay is too long to be believed.
    shared = _shared(time, pl.coalesce(recorded, pl.when(time.is_not_null()).then(_UPDATED)))
    rows = rows.select(**shared, coding=at("code.coding"), row=pl.int_range(pl.len())).explode("coding")
    rows = rows.unnest("coding").with_columns(code_system=_code_system(pl.col("system")))
    nth = pl.int_range(1, pl.len() + 1).over("row", "code_system").cast(pl.String)
    # A site's own code beside a standard one adds nothing. Alone, it stays, and is rejected with its reason.
    wanted = pl.col("code_system").is_not_null() | (pl.col("code_system").count().over("row") == 0)
    return rows.with_columns(part=pl.col("code_system") + "-" + nth).filter(wanted).drop("row")


def _code_system(system: pl.Expr) -> pl.Expr:
    oid = r"2\.16\.840\.1\.113883\.6\."
    patterns = {
        "icd9": rf"icd.?9|{oid}(2|42|103|104)$",
        "icd10": rf"icd.?10|{oid}(3|4|90)$",
        "snomed": rf"snomed|{oid}96$",
    }
    return pl.coalesce(
        pl.when(system.str.contains(f"(?i){text}")).then(pl.lit(name)) for name, text in patterns.items()
    )


def procedures(lines: pl.Series) -> pl.DataFrame:
    rows = _events(lines, "performedDateTime", code=CONCEPT, performedPeriod=PERIOD)
    codings = at("code.coding")
    icd = first(codings, ITEM, _code_system(at("system", ITEM)).str.starts_with("icd"))
    coding = pl.coalesce(icd, codings.list.first())
    return rows.select(
        **_shared(pl.coalesce("performedDateTime", at("performedPeriod.start"))),
        end_time=at("performedPeriod.end"),
        name=words(pl.col("code")),
        system=at("system", coding),
        code=at("code", coding),
        code_system=_code_system(at("system", coding)),
    )


def administrations(lines: pl.Series) -> pl.DataFrame:
    rate = shape(numerator=QUANTITY, denominator=QUANTITY)
    rows = _events(
        lines,
        "effectiveDateTime",
        effectivePeriod=PERIOD,
        context=REFERENCE,
        medicationCodeableConcept=CONCEPT,
        medicationReference=REFERENCE,
        contained=pl.List(shape("id", code=CONCEPT)),
        dosage=shape(method=CONCEPT, dose=QUANTITY, rateQuantity=QUANTITY, rateRatio=rate),
    )
    drug, reference = pl.col("medicationCodeableConcept"), at("medicationReference.reference")
    top, bottom = at("dosage.rateRatio.numerator"), at("dosage.rateRatio.denominator")
    ratio = at("value", top).cast(pl.Float64, strict=False) / at("value", bottom).cast(pl.Float64, strict=False)
    rows = rows.with_columns(encounter="context", row=pl.int_range(pl.len()))
    inside = rows.select("row", "contained", reference).explode("contained")
    inside = inside.filter("#" + at("contained.id") == pl.col("reference")).unique("row")
    inside = inside.select("row", inner=words(at("contained.code")))
    return rows.join(inside, on="row", how="left", maintain_order="left").select(
        **_shared(pl.coalesce("effectiveDateTime", at("effectivePeriod.start"))),
        end_time=at("effectivePeriod.end"),
        name=pl.coalesce(words(drug), "inner", at("medicationReference.display")),
        system=at("system", at("coding", drug).list.first()),
        code=code(drug),
        medication=id_in("medicationReference", "Medication"),
        method=code(at("dosage.method")),
        dose=at("dosage.dose.value"),
        dose_unit=unit(at("dosage.dose")),
        rate=pl.coalesce(at("dosage.rateQuantity.value"), ratio.cast(pl.String)),
        rate_unit=pl.coalesce(unit(at("dosage.rateQuantity")), unit(top) + "/" + unit(bottom)),
    )


def medications(lines: pl.Series) -> pl.DataFrame:
    """A drug's name, once under its id and once under each of its identifiers, which some sources use as its code."""
    ingredients = pl.List(shape(itemCodeableConcept=CONCEPT))
    rows = parsed(lines, code=CONCEPT, identifier=IDENTIFIERS, ingredient=ingredients)
    identifiers, system, value = pl.col("identifier"), at("system", ITEM), at("value", ITEM)
    mixture = pl.col("ingredient").list.eval(words(at("itemCodeableConcept", ITEM))).list.join(" + ").replace("", None)
    named = first(identifiers, value, system.str.contains("medication-(name|mix)$"))
    keys = pl.concat_list("id", identifiers.list.eval(system + "|" + value).fill_null([]))
    name = pl.coalesce(words(pl.col("code")), mixture, named, code(pl.col("code")))
    rows = rows.select("lastUpdated", key=keys, name=name).explode("key").drop_nulls(["key", "name"])
    # Of the names that share a code, the shortest claims least: Heparin, and not Heparin (Hemodialysis).
    rows = rows.sort(pl.col("name").str.len_chars(), "name")
    return rows.unique(["key", "lastUpdated"], keep="first", maintain_order=True)


def orders(lines: pl.Series) -> pl.DataFrame:
    """ServiceRequests and Flags, for those among them that limit care."""
    times = ("authoredOn", "occurrenceDateTime")
    rows = _events(lines, "resourceType", "doNotPerform", *times, code=CONCEPT, period=PERIOD, occurrencePeriod=PERIOD)
    time = pl.coalesce("occurrenceDateTime", at("occurrencePeriod.start"), "authoredOn", at("period.start"))
    denial = pl.when(pl.col("doNotPerform") == "true").then(pl.lit("No ")).otherwise(pl.lit(""))
    return rows.select("resourceType", **_shared(time, pl.col("authoredOn")), name=denial + words(pl.col("code")))


def consents(lines: pl.Series) -> pl.DataFrame:
    provision = shape(period=PERIOD, code=CONCEPTS)
    rows = _events(lines, "resourceType", "dateTime", patient=REFERENCE, category=CONCEPTS, provision=provision)
    shared = _shared(pl.coalesce(at("provision.period.start"), "dateTime"), pl.col("dateTime"))
    dnr = pl.when(codes("category").str.contains(r"\bdnr\b")).then(pl.lit("DNR"))
    name = pl.coalesce(first(at("provision.code"), words(ITEM)), dnr)
    return rows.with_columns(subject="patient").select("resourceType", **shared, name=name)


def deletions(lines: pl.Series) -> pl.DataFrame:
    target = pl.col("url").str.extract_groups(r"(?P<kind>[A-Za-z]+)/(?P<id>[^/?]+?)(?:/_history/[^/]*)?$")
    return parsed(lines, "url", "time").select(target.struct.unnest(), "time")


def _events(lines: pl.Series, *texts: str, **others: Shape) -> pl.DataFrame:
    return parsed(lines, *texts, subject=REFERENCE, encounter=REFERENCE, **others)


def _shared(time: pl.Expr, stated: pl.Expr | None = None) -> dict[str, pl.Expr]:
    """The columns that all events have. `stated` is when the resource itself says that it became known."""
    return {
        "id": pl.col("id"),
        "patient": id_in("subject", "Patient"),
        "encounter": id_in("encounter", "Encounter"),
        "status": _STATUS,
        "time": time,
        "known": _known(time, pl.lit(None, pl.String) if stated is None else stated),
    }


def _known(time: pl.Expr, stated: pl.Expr) -> pl.Expr:
    """When this version became known: as stated, unless it was saved later and may say something new."""
    version = pl.col("versionId").cast(pl.Int64, strict=False)
    migrated = (_day(_UPDATED) - _day(pl.coalesce(stated, time)) > _MIGRATION).fill_null(True)
    revised = _STATUS.is_in(_REVISED) & ~(migrated & version.eq_missing(1))
    saved = revised | (~migrated & (stated.is_null() | (version > 1)))
    later = (instant(_UPDATED) > instant(stated)).fill_null(_day(_UPDATED) > _day(stated)).fill_null(True)
    return pl.coalesce(pl.when(saved & later).then(_UPDATED), stated)


def _day(text: pl.Expr) -> pl.Expr:
    return text.str.head(len("2000-01-01")).str.to_date("%Y-%m-%d", strict=False)
