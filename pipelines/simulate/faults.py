"""What goes wrong between the bedside and the log. Faults add rows or delay them: the true value always arrives."""

import numpy as np
import polars as pl

from ...schemas.concepts import CONCEPTS
from .rows import CONCEPT_NAMES

# Shares of the measurements, at a hospital whose `mess` is 1.
SHARES = {
    "late": 0.01,
    "corrected": 0.002,
    "retracted": 0.001,
    "duplicate": 0.004,
    "implausible": 0.002,
    "unknown": 0.004,
}
IMPLAUSIBLE = 9_999_999.0
UNKNOWN_TYPES = ["Pain score", "Braden scale", "Bed position"]
_MEASURED = np.array([concept.kind != "text" for concept in CONCEPTS.values()])


def with_faults(events: pl.DataFrame, mess: float, rng: np.random.Generator) -> pl.DataFrame:
    """Adds `number`, which the versions of one event share, and `status`. Unknown types follow the last concept."""
    events = events.with_row_index("number").with_columns(status=pl.lit("final"))
    open_to_faults = np.flatnonzero(_MEASURED[events["concept"].to_numpy()] & ~events["punctual"].to_numpy())
    counts = rng.binomial(len(open_to_faults), mess * np.array(list(SHARES.values())))
    chosen = np.split(rng.choice(open_to_faults, counts.sum(), replace=False), np.cumsum(counts)[:-1])
    hit = {fault: events[positions] for fault, positions in zip(SHARES, chosen, strict=True)}

    def later(frame: pl.DataFrame, hours: float, status: str = "final") -> pl.DataFrame:
        delay = 0.1 + rng.lognormal(np.log(hours), 1, len(frame))
        return frame.with_columns(known=pl.col("known") + delay, status=pl.lit(status))

    def stray(frame: pl.DataFrame) -> pl.DataFrame:
        """New events, two minutes on, so that they are told from the true ones even without ids."""
        return frame.with_columns(pl.col("number") + len(events), pl.col("hour", "known") + 2 / 60)

    mistaken = stray(_mistyped(hit["retracted"]))
    unknown = len(CONCEPT_NAMES) + rng.integers(len(UNKNOWN_TYPES), size=len(hit["unknown"]), dtype=np.uint32)
    untouched = np.ones(len(events), bool)
    untouched[np.concatenate([hit[fault]["number"] for fault in ("late", "corrected")])] = False
    return pl.concat(
        [
            events.filter(untouched),
            later(hit["late"], 8),
            _mistyped(hit["corrected"]),
            later(hit["corrected"], 5, "corrected"),
            mistaken,
            later(mistaken, 2, "retracted"),
            hit["duplicate"],
            stray(hit["implausible"]).with_columns(value=pl.lit(IMPLAUSIBLE)),
            stray(hit["unknown"]).with_columns(concept=unknown, value=pl.col("value").round() % 10),
        ]
    )


def _mistyped(events: pl.DataFrame) -> pl.DataFrame:
    """The same events with values that are wrong but plausible: a tenth of the way to the lower limit."""
    least = pl.Series([(concept.plausible or [0])[0] for concept in CONCEPTS.values()], dtype=pl.Float64)
    return events.with_columns(value=0.9 * pl.col("value") + 0.1 * least.gather(events["concept"]))
