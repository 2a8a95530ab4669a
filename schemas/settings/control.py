"""A task's change control plan. Its months have 30 days, on the clock of each site's own data."""

from datetime import timedelta

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from .evaluation import Share
from .section import Section

DAY, MONTH = timedelta(days=1), timedelta(days=30)


class Plan(Section):
    min_auroc: Share = 0.85
    """The floor for the plain AUROC over prediction times, without the alarm policy."""
    live: list[str] = Field(default_factory=list)
    """The sites that leave silent mode once they have passed."""
    new_site_months: NonNegativeInt = 5
    """The data that a site needs before it can pass. Files without dates need 0."""
    new_site_test_share: Share = 0.2
    """The share of a new site's patients, the latest, on which its fine-tuned model is tested."""
    tuning_months: PositiveInt = 4
    """The data that a model is fine-tuned on after a failed check."""
    trial_months: PositiveInt = 3
    """A candidate that has not been shown better in this time is refused."""
    longest_months: PositiveInt = 12
    """No decision looks further back."""
    late_days: NonNegativeFloat = 2
    """A label is mature this long after its horizon, so that late records have come."""
    stay_days: PositiveFloat = 14
    """The horizon of a label that has none, such as death in hospital."""
    drift_days: PositiveInt = 7
    """How often the last month's inputs are compared with those that the site's model was set up on."""
    drift_size: PositiveFloat = 0.1
    """The least population stability index that counts as drift."""
    drift_level: Share = 0.01
    """The chance of finding drift in any input when there is none."""
