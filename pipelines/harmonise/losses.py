"""What a load takes out of the published tables, or newly keeps out, that someone must hear of."""

from collections import Counter

import polars as pl

from ..sources.identifiers import NTH_STAY, STARTED
from .placement import admission_at
from .reasons import REPORTED
from .vocabulary import IGNORED

# Each phrase follows a number in one of the run's problems.
Tally = Counter[str]

_ROW = ["file_id", "line"]


def newly_rejected(before: pl.DataFrame, now: pl.DataFrame) -> Tally:
    """Of rows of `rejected_events`. One that is sent again, as in a census or a rolling extract, is not new."""
    same = ["encounter_id", "reason", "content"]
    content = pl.when(pl.col("type").ne_missing("encounter")).then("row").otherwise(pl.lit(""))
    before, now = (
        rows.filter(pl.col("reason").is_in(REPORTED)).with_columns(content=content) for rows in (before, now)
    )
    counts = now.join(before, on=same, how="anti")["reason"].value_counts()
    return Counter({f"rejected, because the {reason}. See rejected_events.": n for reason, n in counts.iter_rows()})


def lost_events(published: pl.DataFrame, rows: pl.DataFrame) -> Tally:
    """How many `published` events the resolved `rows` no longer give, but for those that a mapping now ignores."""
    published = published.filter(pl.col("status") != "retracted").select(*_ROW, "concept")
    rows = rows.select(*_ROW, pl.col("concept").cast(pl.String), "fate", "reason")
    ignored = pl.col("reason").eq_missing(IGNORED)
    kept = rows.filter(pl.col("fate").is_in(["accepted", "duplicates"]) | ignored)
    # A row of a wide file gives several events, and may lose only some.
    partly = published.join(rows.filter(~ignored, fate="rejected"), on=[*_ROW, "concept"], how="semi")
    partly = partly.join(kept, on=[*_ROW, "concept"], how="anti").join(kept, on=_ROW, how="semi")
    lost = published.join(kept, on=_ROW, how="anti").height + partly.height
    return +Counter(
        {"taken out of `events`, though nothing retracted them. See rejected_events and source_files.": lost}
    )


def lost_stays(published: pl.DataFrame, now: pl.DataFrame, retracted: pl.Series) -> Tally:
    """How many `published` encounters are gone, but for those whose events pass to another of the same admission."""
    stay, admission = pl.col("encounter_id"), pl.col("admission_id")
    gone = published.join(now, on="encounter_id", how="anti")
    remains = admission.is_in(now["admission_id"].implode()) | _is_renamed(gone, now)
    made_up = (stay == admission) | stay.str.starts_with(admission + NTH_STAY)
    explained = (made_up & remains) | pl.any_horizontal(
        id_.is_in(retracted.drop_nulls().implode()) for id_ in (stay, admission)
    )
    words = "taken out of `encounters` with their events, though nothing retracted them. See rejected_events."
    return +Counter({words: gone.filter(~explained).height})


def _is_renamed(gone: pl.DataFrame, now: pl.DataFrame) -> pl.Series:
    """Whether each one's admission was named by its time, and another now takes the events of all its days."""
    first, last = (
        admission_at(gone.select("patient_id", at=pl.coalesce(moment, "admit_time")), now)
        for moment in ("admit_time", "discharge_time")
    )
    return gone["admission_id"].str.contains(STARTED, literal=True) & (first == last).fill_null(False)


def doubtful_stays(published: pl.DataFrame, now: pl.DataFrame) -> Tally:
    """How many encounters are newly published under another patient, by file order alone, or without a future end."""
    new = now.join(published, on=["encounter_id", "patient_id"], how="anti")
    opened = now.join(published, on=["encounter_id", "discharge_time"], how="anti", nulls_equal=True)
    counts = {
        "of encounters listed under another patient than in an earlier file. The later file stands.": new["reassigned"],
        "of encounters with a discharge in the future. Such a stay counts as open.": opened["planned_end"],
    }
    return +Counter({words: int(flags.sum()) for words, flags in counts.items()})
