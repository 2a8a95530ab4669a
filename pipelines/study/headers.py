"""What a column's name suggests that it holds. A name is evidence, which the column's values confirm or overrule."""

import re
import unicodedata
from dataclasses import dataclass

from ...schemas.concepts import CONCEPTS, name_key

_ID = r"id|ids|uid|uuid|guid|identifier|mrn|ssn|nhs|pseudonym|hash"
_NUMBER = r"no|nr|nbr|num|number|nummer|numero|code|key|ref|号"
_PERSON = r"patients?|patienten|paciente|pat|pt|p|subject|subj|usubj|person|participant|individual|member|患者|病人"
_RECORD = r"record|rec|case|fall|chart|study|stay|adm|admission|visit|encounter|enc|episode|account|registry|住院|病案"
_PLACE = r"hospital|hosp|site|cent(er|re)|clinic|facility|institution|ward|unit|icu|bed|room"
_SHARED = (
    r"diag\w*|dx\d*|icd\w*|drg|cpt|snomed|loinc|procedure|operation|drug|medication|organism|type|category|class|source"
    r"|surgeon|doctor|physician|provider|nurse|zip\w*|post\w*code|postal|city|county|region|country|batch|device"
)
_QUANTITY = (
    r"age|bmi|costs?|charges?|price|fees?|bill\w*|pay\w*|paid|income|salary|expen\w+|spend\w*|amount|total|usd|eur|gbp"
    r"|cny|rmb|kosten|count|level|value|lab|score|dose|volume|output|intake|loss|balance|rate|ratio|load|copies|tit(er|re)"
    r"|\w*bnp|plt\w*|platelet\w*|thrombo\w+|\w+cytes?|\w+phils?|cells?|ck|cpk|hcg|afp|myoglobin|troponin|dimer|lipase"
    r"|amylase|steps|duration|los|days|hours|hrs|minutes|mins?|seconds|max|mean|peak|[mudn]l|[mnpu]?g|kg|iu|mm3|kcal"
    r"|apache\w*|saps\w*|sofa|nihss|gcs|meld|news\d?|iss|oasis|charlson|\w+score|\w*(年龄|费用|血小板)\w*"
)
_DATE = r"\w*date|\w*datum|fecha|dt|dttm|dtm|datetime|timestamp|dob|dod|doa|dos|birthday|yob|\w*日期"
_MOMENT = r"\w*time|ts|day|\w*year|yr|at|on|when|epoch|\w*时间"
_EVENT = r"admit\w*|adm|admission|disch\w*|born|birth|death|died|onset|start\w*|end\w*|enrol\w*|surgery|visit|seen"
_MEASURED = {name_key(name) for one in CONCEPTS.values() if one.kind != "text" for name in (one.name, *one.aliases)}


@dataclass(frozen=True)
class Header:
    words: list[str]

    @classmethod
    def of(cls, name: str) -> "Header":
        spaced = re.sub(r"(?<=[a-z])(?=[A-Z])(?!NO$)", " ", unicodedata.normalize("NFKC", name)).replace("#", " no")
        return cls(re.findall(r"[^\W_]+", spaced.casefold()) or [""])

    @property
    def person(self) -> bool:
        """As `patient`, `subject_id` or `MRN`. Alone, `pt` is the prothrombin time."""
        named = self._is(rf"(unique)?({_PERSON})({_ID}|{_NUMBER}|name)?|mrn|id") or self._has("mrn|ssn")
        return named and not self._is("p|pt")

    @property
    def record(self) -> bool:
        """As `record_id` or `case no`: it names one patient's stay or file, or else counts their visits."""
        return self._is(rf"\w*({_RECORD}|{_PERSON})({_ID}|{_NUMBER})") and self.identifier and not self.shared

    @property
    def identifier(self) -> bool:
        joined = self._is(rf"\w*({_RECORD}|{_PLACE}|patient|subject)({_ID}|{_NUMBER})")
        numbered = self._ends(rf"{_NUMBER}|\w+号") and not (self._names_a_quantity or self._has(f"code|{_SHARED}"))
        return self.person or joined or numbered or self._has(_ID)

    @property
    def counting(self) -> bool:
        """As `transfusion_num`, which may number things or say how many there were."""
        return self._ends("num|number|no|nr|nbr") and not (self.person or self.record or self.place)

    @property
    def place(self) -> bool:
        """In many hospitals, the "hospital number" or "unit number" is the patient's."""
        own = self._is(rf"(hospital|hosp|unit)({_NUMBER})") or self._has(rf"\w*({_RECORD})(id)?|patient\w*|subject\w*")
        return self._has(rf"({_PLACE})(id)?") and not own

    @property
    def shared(self) -> bool:
        """It names something that many patients have in common, such as a hospital or a diagnosis."""
        return self.place or self._has(_SHARED)

    @property
    def quantity(self) -> bool:
        return self._names_a_quantity and not self.identifier and not self._ends(f"{_DATE}|{_MOMENT}")

    @property
    def date(self) -> bool:
        return self._has(_DATE) and not self._has("days|hours|age|since|to|from")

    @property
    def moment(self) -> bool:
        """As `admitted` or `start_time`, which may as well hold a flag or a duration."""
        return self._has(f"{_MOMENT}|{_EVENT}") and not self.quantity and not self.identifier

    @property
    def _names_a_quantity(self) -> bool:
        return self._has(_QUANTITY) or not _MEASURED.isdisjoint([*self.words, "".join(self.words)])

    def _is(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, "".join(self.words)))

    def _has(self, pattern: str) -> bool:
        return any(re.fullmatch(pattern, word) for word in self.words)

    def _ends(self, pattern: str) -> bool:
        return bool(re.fullmatch(pattern, self.words[-1]))
