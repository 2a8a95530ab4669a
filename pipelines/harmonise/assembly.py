"""Joining encounters from patients, admissions and ICU stays, where a site sends those apart."""

from datetime import timedelta

import polars as pl

from ..sources.identifiers import NTH_STAY, PATIENT, STARTED
from .patients import under_survivors, with_patients
from .placement import admission_at
from .reasons import TWO_PATIENTS, first_reason, impossible_stay
from .whereabouts import SHORT_ABSENCE, corrected_ends, corrections, moved

# What is known of each patient, admission or stay: the id that its rows are `filed` under, its `conflict`, and the row
# that stands for it, which is null while it waits for something that it belongs to, and whether a later account has
# `replaced` it.
VERDICT = ["level", "encounter_id", "filed", "conflict", "chosen", "replaced"]

_LEVEL = pl.col("level")
_SPELL = ("icu_admit_time", "icu_discharge_time")
_BOUNDS = {"admission": ("admit_time", "discharge_time"), "icu": _SPELL, "elsewhere": _SPELL}
_OWNER = pl.coalesce("admission_id", PATIENT + pl.col("patient_id"))


def identified(rows: pl.DataFrame) -> pl.DataFrame:
    """Name each admission or ICU spell that has no id by its start. An end without an id is a thing of its own."""
    for level, (start, end) in _BOUNDS.items():
        mine = pl.col("anonymous") & (level == _LEVEL) & pl.col("reason").is_null()
        moment = pl.when("supplement").then(end).otherwise(start).dt.strftime("%Y%m%dT%H%M%S").fill_null("")
        rows = rows.with_columns(
            encounter_id=pl.when(mine)
            .then(pl.concat_str(pl.coalesce("admission_id", "patient_id"), moment, separator=STARTED))
            .otherwise("encounter_id"),
            level=pl.when(mine & pl.col("supplement")).then(pl.lit(f"{level} end")).otherwise(_LEVEL),
            supplement=pl.col("supplement") & ~mine,
        )
    return rows


def as_sent(encounters: pl.DataFrame, max_stay: timedelta) -> pl.DataFrame:
    """Encounters that need no joining, with what their own rows say of merges, births and deaths."""
    encounters = under_survivors(encounters)
    return with_patients(encounters, encounters.clear(), max_stay)


def assemble(things: pl.DataFrame, max_stay: timedelta, *, sightings: bool) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The encounters, and the verdicts, given one row for each patient, admission, spell, end and merge.

    Each has its `order` and `since`, as `whereabouts` needs them. Spells that are `sightings` never replace each other.
    """
    sound = under_survivors(things.filter(pl.col("conflict").is_null()))
    admissions, former_admissions = _corrected(sound, "admission")
    admissions = admissions.with_columns(admission_id="encounter_id")
    spells, former_spells = (_ended(sound, "icu"), former_admissions.clear()) if sightings else _corrected(sound, "icu")
    spells = _in_admissions(spells, admissions, max_stay)
    replaced = pl.col("index").is_in(pl.concat([former_admissions, former_spells]).implode())
    stays = _stays(spells.filter(pl.col("conflict").is_null()), admissions)
    whole = [sound.filter(level="encounter"), stays, admissions.join(stays, on="admission_id", how="anti")]
    encounters = with_patients(pl.concat(whole, how="diagonal"), sound.filter(level="patient"), max_stay)
    used_ends = pl.concat([admissions["end"], spells["end"]]).drop_nulls().implode()
    # A sighting on a ward ends any spell before it, and most admissions have none.
    admitted = pl.col("admission_id").is_in(admissions["admission_id"].implode()).fill_null(False)
    waiting = _LEVEL.str.ends_with("end") & ~pl.col("index").is_in(used_ends) & ~admitted | (_LEVEL == "icu")
    nameless = pl.col("anonymous") & ((_LEVEL != "admission") | replaced)
    others = things.join(spells, on="index", how="anti").with_columns(
        filed=pl.when(nameless).then(_OWNER).otherwise("encounter_id"),
        replaced=replaced,
        chosen=pl.when(~waiting).then("index"),
    )
    spells = spells.with_columns(chosen="index", replaced=False)
    return encounters.drop("order", "since"), pl.concat([others.select(VERDICT), spells.select(VERDICT)])


def _corrected(things: pl.DataFrame, level: str) -> tuple[pl.DataFrame, pl.Series]:
    """The admissions or spells that stand, with their ends, and the `index` of each start or end that is replaced."""
    start, end = _BOUNDS[level]
    ends = _periods(things.filter(level=f"{level} end"), level).drop_nulls("end")
    former_ends = corrected_ends(_periods(things.filter(level=level), level), ends.drop("start"))
    ended = _ended(things.filter(~pl.col("index").is_in(former_ends.implode())), level)
    # An end that first came in a later file may be that of a later stay, so it is no sign that two are the same.
    known = ended.join(ends.select(end="index", end_since="since"), on="end", how="left").with_columns(
        pl.when((pl.col("end_since") <= pl.col("order")).fill_null(True)).then(end).alias(end),
        since=pl.coalesce("since", "end_since"),
    )
    elsewhere = things.filter(level="elsewhere") if level == "icu" else things.clear()
    periods = pl.concat([_periods(known, level), _periods(elsewhere, level)])
    found = corrections(periods)
    replaced = found.filter("replaced")["index"]
    replaced = pl.concat([replaced, moved(periods, replaced)]) if level == "icu" else replaced
    gone = pl.col("index").is_in(replaced.implode())
    standing = ended.filter(~gone).join(found, on="index", how="left", maintain_order="left")
    standing = standing.with_columns(pl.max_horizontal(start, "new_start"), pl.min_horizontal(end, "new_end"))
    unused = ended.filter(gone).join(standing, on="end", how="anti")["end"].drop_nulls()
    return standing.select(ended.columns), pl.concat([replaced, former_ends, unused])


def _periods(things: pl.DataFrame, level: str) -> pl.DataFrame:
    start, end = _BOUNDS[level]
    return things.filter("anonymous").select(
        *("index", "order", "since", "recorded_time", "unit"),
        owner=_OWNER,
        start=start,
        end=end,
        elsewhere=_LEVEL == "elsewhere",
    )


def _ended(things: pl.DataFrame, level: str) -> pl.DataFrame:
    """The admissions or spells. One without an id or an end takes the first `end` that follows its start."""
    start, end = _BOUNDS[level]
    owner = _OWNER.alias("owner")
    ends = things.filter(level=f"{level} end").select(owner, at=end, end="index", ended_dead="died").drop_nulls("at")
    starts = things.filter(level=level).with_columns(pl.when("anonymous", pl.col(end).is_null()).then(owner))
    paired = starts.sort(start).join_asof(
        ends.sort("at"),
        left_on=start,
        right_on="at",
        by="owner",
        strategy="forward",
        allow_exact_matches=False,
        check_sortedness=False,
    )
    return paired.with_columns(pl.coalesce(end, "at"), pl.coalesce("died", "ended_dead")).select(*things.columns, "end")


def _in_admissions(spells: pl.DataFrame, admissions: pl.DataFrame, max_stay: timedelta) -> pl.DataFrame:
    """The spells whose admission is known, each `filed` under its stay, or with its `conflict`."""
    by_time = admission_at(spells.select("patient_id", at="icu_admit_time"), admissions)
    theirs = admissions.select("admission_id", "admit_time", "discharge_time", admitted_patient="patient_id")
    spells = spells.with_columns(pl.col("admission_id").fill_null(by_time)).drop("admit_time", "discharge_time")
    taken = pl.col("encounter_id").is_in(admissions["admission_id"].implode())
    spells = spells.join(theirs, on="admission_id").with_columns(
        conflict=first_reason(
            (pl.col("patient_id") != pl.col("admitted_patient"), TWO_PATIENTS),
            (taken & (pl.col("encounter_id") != pl.col("admission_id")), "ICU stay has the id of another admission"),
        ).fill_null(impossible_stay(max_stay))
    )
    joinable = pl.col("anonymous") & pl.col("conflict").is_null()
    reach = pl.col("icu_discharge_time").cum_max().shift()
    apart = (pl.col("icu_admit_time") - reach >= SHORT_ABSENCE).fill_null(False)
    number = (apart.cum_sum() + 1).over("admission_id", joinable).cast(pl.String)
    return spells.sort("icu_admit_time", "encounter_id").with_columns(
        filed=pl.when(joinable).then(pl.col("admission_id") + NTH_STAY + number).otherwise("encounter_id")
    )


def _stays(spells: pl.DataFrame, admissions: pl.DataFrame) -> pl.DataFrame:
    """One encounter for each ICU stay: its admission's row, with what its spells say."""
    end = pl.col("icu_discharge_time")
    stays = spells.group_by("filed").agg(
        pl.col("admission_id", "icu_admit_time", "unit", "hospital", "file", "file_id").first(),
        pl.when(end.last().is_not_null()).then(end.max()).alias("icu_discharge_time"),
        pl.col("recorded_time").max(),
    )
    both = stays.join(admissions, on="admission_id", suffix="_of_admission")
    return both.with_columns(
        pl.coalesce("hospital", "hospital_of_admission"),
        pl.max_horizontal("recorded_time", "recorded_time_of_admission"),
        encounter_id="filed",
    ).select(admissions.columns)
