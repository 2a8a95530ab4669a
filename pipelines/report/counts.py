"""How counts of patients are shown.

Hiding a small count is not enough, since a total less its other parts gives it back, and the report's tables share
their totals in too many ways to hide a second cell for each. So every count is also rounded, and zero is hidden with
the small ones: whatever is subtracted from whatever, the answer is a range.
"""

import math
from dataclasses import dataclass

SMALLEST = 10
WITHHELD = THROUGH = "\N{EN DASH}"
_CLOSE = 6  # Percentage points.


@dataclass(frozen=True)
class Counts:
    smallest: int = SMALLEST
    """Counts under this are hidden, and others are rounded to a multiple of it. With 1, all are exact."""

    @property
    def exact(self) -> bool:
        return self.smallest == 1

    def enough(self, *counts: float | None) -> bool:
        return self.exact or all(round(count or 0) >= self.smallest for count in counts)

    def rounded(self, count: float) -> int:
        return (round(count) + self.smallest // 2) // self.smallest * self.smallest

    def __call__(self, count: float | None) -> str:
        return f"{self.rounded(count or 0):,}" if self.enough(count) else f"<{self.smallest}"

    def rows(self, count: int | None) -> str:
        """For rows of a log, where none at all says nothing about anyone."""
        return self(count) if count else "0"

    def ends(self, count: float) -> tuple[int, int]:
        """The least and the most that the count can be, going by how it is shown."""
        if not self.enough(count):
            return 0, self.smallest - 1
        least = self.rounded(count) - self.smallest // 2
        return max(least, self.smallest * (not self.exact)), least + self.smallest - 1

    def span(self, part: float, whole: float) -> tuple[float, float, float] | None:
        """The share by the shown counts, NaN if one is hidden, and its range. An exact one would undo the rounding."""
        if not whole or not self.enough(whole):
            return None
        (least, most), (smaller, larger) = self.ends(part), self.ends(whole)
        low, high = least / larger, min(1, most / smaller)
        return self.rounded(part) / self.rounded(whole) if self.enough(part) else math.nan, low, high

    def share(self, part: float, whole: float) -> str:
        """A percentage or, where rounding leaves it wide open, its range."""
        if (found := self.span(part, whole)) is None:
            return WITHHELD
        share, low, high = (100 * value for value in found)
        if self.enough(part, whole - part) and high - low <= _CLOSE:
            return f"{share:.1f}%" if share < 10 else f"{share:.0f}%"
        low, high = math.floor(low), math.ceil(high)
        return f"≤{high}%" if not low else f"≥{low}%" if high == 100 else f"{low}{THROUGH}{high}%"
