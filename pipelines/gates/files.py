"""The gate that a file passes before its rows are admitted."""

from dataclasses import dataclass
from datetime import timedelta
from math import isclose

from ...schemas.concepts import CONCEPTS
from ...schemas.expectations import Verdict, between, run_suite
from ..harmonise.reasons import ROUNDED_ID
from ..harmonise.vocabulary import IGNORED
from .profile import ConceptProfile, Profile, Share

# With fewer encounters or rows than this on either side, a difference from earlier files may be chance.
_ENOUGH = 20
_JUMP = 0.4
# A feed that runs an hour ahead has this much of its last day in the future, and a few mistyped times have less.
_AHEAD = 0.02
_CLOCK_SIGNS = {
    "before_admission": "vitals start before admission",
    "after_discharge": "vitals go on after discharge",
    "recorded_early": "results are recorded before they are taken",
}


@dataclass(frozen=True)
class Measure:
    """What is `expected`, the number that must not pass its `limit`, and what to say if it does."""

    expected: str
    value: float
    limit: float
    complaint: str

    @property
    def fails(self) -> bool:
        return self.value > self.limit


def judge(measures: list[Measure]) -> tuple[list[Verdict], list[str]]:
    """The verdicts, and the complaints of those that failed."""
    checks = [between(f"m{i}", None, measure.limit, measure.expected) for i, measure in enumerate(measures)]
    verdicts = run_suite(checks, {f"m{i}": [measure.value] for i, measure in enumerate(measures)})
    return verdicts, [
        f"The check that {measure.expected} is broken." if verdict.broken else measure.complaint
        for measure, verdict in zip(measures, verdicts, strict=True)
        if not verdict.success
    ]


def own_measures(fault: str | None, empty: bool, profile: Profile, max_rejected_share: float) -> list[Measure]:
    """What a file shows by itself."""
    readable = Measure("the file can be read", bool(fault), 0, fault or "")
    if fault:
        return [readable]
    reasons = {reason: count for reason, count in profile.reasons.items() if reason != IGNORED}
    rejected = profile.rejected
    complaint = (
        f"{rejected.some:,} of {rejected.all:,} rows were rejected, most often because the "
        f"{max(reasons, key=reasons.__getitem__, default='')}."
    )
    return [
        readable,
        *_zone_and_id_measures(profile),
        Measure("the file has rows", empty, 0, "The file has no rows."),
        Measure(
            f"at most {max_rejected_share:.0%} of rows are rejected", rejected.value, max_rejected_share, complaint
        ),
    ]


def _zone_and_id_measures(profile: Profile) -> list[Measure]:
    naive, ahead = (profile.clock.get(name, Share()) for name in ("needs_zone", "ahead"))
    return [
        Measure(
            "the times have a zone",
            naive.value,
            0.5,
            "Its times have no offset, and the site has no time zone. Run `backfill` with --timezone, such as "
            "America/New_York or UTC.",
        ),
        Measure(
            "the clock is not ahead",
            ahead.value * (ahead.some > 1 and naive.value <= 0.5),
            _AHEAD,
            "Its latest times were still in the future when it came. Check the site's time zone.",
        ),
        Measure(
            "no spreadsheet has rounded the ids",
            profile.rounded_ids or ROUNDED_ID in profile.reasons,
            0,
            "A spreadsheet seems to have rounded its ids, to a form like 1.23457E+11 or 123457000000, which would "
            "merge patients. Export it again with the ids as text.",
        ),
    ]


def history_measures(profile: Profile, history: Profile) -> list[Measure]:
    """What a file shows beside the site's earlier ones."""
    known = {name: concept for name, concept in profile.concepts.items() if name in history.concepts}
    lost = [name for name, now in known.items() if _jumped(now.rejected, history.concepts[name].rejected)]
    rescaled = [name for name, now in known.items() if _rescaled(name, now, history.concepts[name])]
    signs = [
        words
        for name, words in _CLOCK_SIGNS.items()
        if _jumped(profile.clock.get(name, Share()), history.clock.get(name, Share()))
    ]
    outside = profile.clock.get("outside_stay", Share())
    signs += ["most stays have all their vitals outside the stay"] * (outside.all >= _ENOUGH and outside.value > 0.5)
    changed = sorted({*lost, *rescaled})
    return [
        Measure(
            "each lab keeps its unit",
            len(changed),
            0,
            f"{', '.join(changed)} no longer looks as in earlier files; the unit may have changed.",
        ),
        Measure("the clock has not shifted", len(signs), 0, f"The clock may have shifted: {'; '.join(signs)}."),
    ]


def repeat_measures(shift: timedelta | None, has_zeros: str | None) -> list[Measure]:
    """Whether a file repeats earlier rows with a `shift`, or ids that have leading zeros in the file `has_zeros`."""
    return [
        Measure("no rows come again at other times", bool(shift), 0, _shifted_words(shift or timedelta(0))),
        Measure("the ids keep their leading zeros", bool(has_zeros), 0, f"Its {lost_zeros(has_zeros or '')}"),
    ]


def lost_zeros(whole: str) -> str:
    return (
        f"ids lack the leading zeros that they have in {whole}, as when a spreadsheet has saved them. Export it again "
        "with the ids as text."
    )


def _shifted_words(shift: timedelta) -> str:
    return (
        f"It repeats earlier rows with their times shifted by {shift / timedelta(hours=1):+g} hours. If the new times "
        "are the right ones, `release` it, and `withdraw` any earlier file of events that it repeats."
    )


def _jumped(now: Share, before: Share) -> bool:
    return min(now.all, before.all) >= _ENOUGH and now.value > before.value + _JUMP


def _rescaled(name: str, now: ConceptProfile, before: ConceptProfile) -> bool:
    """Whether the middle half of the values has moved clear of where it was, by the factor between two units."""
    if min(now.encounters, before.encounters) < _ENOUGH or min(now.quartiles[1], before.quartiles[1]) <= 0:
        return False
    apart = now.quartiles[0] > before.quartiles[2] or now.quartiles[2] < before.quartiles[0]
    ratio = now.quartiles[1] / before.quartiles[1]
    factors = [factor for factor in CONCEPTS[name].units.values() if not isinstance(factor, list)]
    return apart and any(
        isclose(ratio, a / b, rel_tol=0.25) for a in factors for b in factors if max(a / b, b / a) > 1.5
    )
