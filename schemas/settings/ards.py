"""Settings of the ARDS task."""

from .section import Section


class ArdsSettings(Section):
    pass
