"""What a feed's names and units mean."""

from collections.abc import Sequence
from dataclasses import dataclass

from ...schemas.codes import CODE_SYSTEMS
from ...schemas.concepts import CONCEPTS, PAIR_ALIASES, Concept, Conversion, name_key, unit_key
from ...schemas.mapping import IGNORE, PAIR, Mapping

IGNORED = "ignored"
UNKNOWN_TYPE = "type is not a known concept"
NO_UNIT = "unit is missing"
UNKNOWN_UNIT = "unit does not fit the concept"

DICTIONARY_NAMES = {name_key(alias): PAIR for alias in PAIR_ALIASES} | {
    name_key(alias): concept.name
    for concept in CONCEPTS.values()
    for alias in (concept.name, *concept.aliases, *concept.loinc, *concept.relatives)
}


@dataclass(frozen=True)
class Meaning:
    """How to read the rows of one type and unit. A retraction needs only the concept, whatever the `unit_fault`."""

    concept: str | None = None
    unit: str | None = None
    factor: float = 1.0
    offset: float = 0.0
    type_fault: str | None = None
    unit_fault: str | None = None


class Vocabulary:
    def __init__(self, mapping: Mapping) -> None:
        self._listed = {name_key(name): concept for name, concept in mapping.names.items()}
        self._names = DICTIONARY_NAMES | self._listed
        self._units = {name_key(name): unit for name, unit in mapping.units.items()}

    def concept(self, name: str) -> str | None:
        return self._names.get(name_key(name))

    def choose(self, names: Sequence[str]) -> str:
        """Of a row's names the last, unless the mapping lists an earlier one and says something else of it.

        The earlier ones are never sought in the dictionary: a source may well call a urine test "Glucose".
        """
        usual = names[-1]
        listed = next((name for name in names if name_key(name) in self._listed), usual)
        return listed if self.concept(listed) != self.concept(usual) or name_key(listed) in self._units else usual

    def meaning(self, name: str | None, unit: str | None, suffix: str | None) -> Meaning:
        """`suffix` is what followed the number, as the % of 40%. It may stand in for the unit or repeat it."""
        found = self.concept(name or "")
        if name is None or found is None or found == IGNORE:
            return Meaning(type_fault=IGNORED if found else UNKNOWN_TYPE)
        concept = CONCEPTS[found]
        if suffix and unit and unit_key(suffix) != unit_key(unit) and not concept.percent_above:
            return Meaning(found, unit_fault="value has text after its number")
        unit = suffix or unit or self._units.get(name_key(name)) or self._units.get(name_key(found)) or ""
        return _text(concept, unit) if concept.kind == "text" else _number(concept, name, unit)


def _text(concept: Concept, unit: str) -> Meaning:
    if unit_key(unit) in CODE_SYSTEMS:
        return Meaning(concept.name, unit_key(unit))
    if concept.name == "diagnosis":
        return Meaning(concept.name, unit_fault="unit of a diagnosis is not icd9, icd10 or snomed")
    return Meaning(concept.name, unit or None)


def _number(concept: Concept, name: str, unit: str) -> Meaning:
    relatives = {name_key(relative): units for relative, units in concept.relatives.items()}
    units = relatives.get(name_key(name), concept.units)
    conversion: Conversion | None = {unit_key(known): into for known, into in units.items()}.get(unit_key(unit))
    if conversion is None:
        return Meaning(concept.name, concept.unit, unit_fault=UNKNOWN_UNIT if unit else NO_UNIT)
    factor, offset = conversion if isinstance(conversion, list) else (conversion, 0.0)
    return Meaning(concept.name, concept.unit, factor, offset)
