"""Settings of the evaluation that all tasks share."""

from .section import Section


class EvaluationSettings(Section):
    pass
