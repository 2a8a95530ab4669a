"""From a block of a file's rows to harmonised encounters and events."""

from collections.abc import Iterator

import polars as pl

from ...schemas.errors import UnreadableFileError
from ...schemas.mapping import Mapping
from ...schemas.sources import DictionarySource, EncounterSource, EventSource, RetractionSource, Source
from ..sources.delimited import LINE, missing_columns
from ..sources.layout import columns_behind, sources_in, to_log
from .dates import DateEvidence, DateOrderNeededError, date_evidence, settle_date_order
from .encounters import FIELDS, QUALIFIERS, harmonise_encounters
from .events import harmonise_events
from .spreadsheet_ids import with_rounded_rejected
from .times import written_days


def harmonise_file(
    blocks: list[tuple[pl.DataFrame, pl.DataFrame]], name: str, mapping: Mapping
) -> list[dict[str, pl.DataFrame]]:
    """What `harmonise` gives for each of a file's blocks with its answers, where one process holds them all."""
    try:
        return [harmonise(raw, name, mapping, answers) for raw, answers in blocks]
    except DateOrderNeededError:
        order = settle_date_order([dates_in(raw, name, mapping, answers) for raw, answers in blocks])
        return harmonise_file(blocks, name, mapping.model_copy(update={"date_order": order}))


def harmonise(raw: pl.DataFrame, name: str, mapping: Mapping, answers: pl.DataFrame) -> dict[str, pl.DataFrame]:
    """The `encounters` and the `events` that the rows give, if any. A rejected one keeps its `row` as it came."""
    if not mapping.sources_of(name):
        raise UnreadableFileError("The mapping names no such file.")
    found: dict[str, list[pl.DataFrame]] = {"encounters": [], "events": []}
    for source, log in _logs(raw, name, mapping, answers):
        if isinstance(source, EncounterSource | RetractionSource):
            rows = harmonise_encounters(log, mapping, source)
            found["encounters"].append(rows.with_columns(unsent=pl.lit(" ".join(_unsent(raw, source)))))
        elif isinstance(source, EventSource):
            found["events"].append(harmonise_events(log, mapping, source))
    filled = {kind: [frame for frame in frames if frame.height] for kind, frames in found.items()}
    return {
        kind: _with_rejected_rows(with_rounded_rejected(pl.concat(frames)), raw)
        for kind, frames in filled.items()
        if frames
    }


def dates_in(raw: pl.DataFrame, name: str, mapping: Mapping, answers: pl.DataFrame) -> DateEvidence:
    """What the block shows of the order of day and month, in all its times together."""
    days = [
        written_days(log.select(line=LINE, text=field), mapping.time_format)
        for _, log in _logs(raw, name, mapping, answers)
        for field in log.columns
        if field.endswith("time")
    ]
    return date_evidence(pl.concat([pl.DataFrame(schema={"line": pl.Int64, "day": pl.String}), *days]))


def _logs(
    raw: pl.DataFrame, name: str, mapping: Mapping, answers: pl.DataFrame
) -> Iterator[tuple[Source, pl.DataFrame]]:
    for source in sources_in(raw, name, mapping):
        log = to_log(raw.clear() if isinstance(source, DictionarySource) else raw, source, mapping, answers)
        if log.height:
            yield source, log


def _unsent(raw: pl.DataFrame, source: Source) -> list[str]:
    """The fields of which the file says nothing, not even that they are empty."""

    def lacks(field: str) -> bool:
        names = columns_behind(source, [field])
        absent = bool(names) and missing_columns([*raw.columns, *source.lookup], names) == names
        return absent or field not in source.fields

    return [field for field in FIELDS if lacks(QUALIFIERS.get(field, field))]


def as_they_came(raw: pl.DataFrame, lines: pl.Series) -> pl.DataFrame:
    """The `row` of each `line`, as JSON."""
    rows = raw.filter(pl.col(LINE).is_in(lines.implode()))
    return rows.select(line=LINE, row=pl.struct(pl.exclude(LINE)).struct.json_encode())


def _with_rejected_rows(rows: pl.DataFrame, raw: pl.DataFrame) -> pl.DataFrame:
    rejected = rows["reason"].is_not_null()
    lines = rows["line"].filter(rejected)
    found = lines.to_frame().join(as_they_came(raw, lines), on="line", how="left", maintain_order="left")
    row = pl.repeat(None, rows.height, dtype=pl.String, eager=True).scatter(rejected.arg_true(), found["row"])
    return rows.with_columns(row=row)
