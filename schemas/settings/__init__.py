"""The settings of a lake, which live in its lungcast.toml."""

from pydantic import Field

from .ards import ArdsSettings
from .evaluation import EvaluationSettings
from .loading import LoadSettings, SiteSettings
from .section import Section
from .study import StudySettings, SurgerySettings


class SparkSettings(Section):
    master: str | None = None
    """Spark's master URL. The default is this machine, with one slot per core and at least two."""
    config: dict[str, str] = Field(default_factory=dict)
    """Further Spark properties."""


class Settings(Section):
    spark: SparkSettings = Field(default_factory=SparkSettings)
    load: LoadSettings = Field(default_factory=LoadSettings)
    ards: ArdsSettings = Field(default_factory=ArdsSettings)
    study: StudySettings = Field(default_factory=StudySettings)
    surgery: SurgerySettings = Field(default_factory=SurgerySettings)
    evaluation: EvaluationSettings = Field(default_factory=EvaluationSettings)
    sites: dict[str, SiteSettings] = Field(default_factory=dict)
