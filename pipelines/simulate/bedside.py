"""What could be seen of patients at given moments: the variables that values.toml and orders.toml refer to."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .course import STEP_HOURS, Course, severity
from .parameters import Columns

DEVICES = ["IMV", "CPAP", "Room Air", "Nasal Cannula", "Face Mask", "NIPPV", "High Flow NC"]


@dataclass(frozen=True)
class Stays:
    traits: Columns
    course: Course


class Bedside:
    """Variables by name, for admission `who` at `hour`. Each is worked out when it is first asked for."""

    def __init__(self, stays: Stays, who: np.ndarray, hour: np.ndarray) -> None:
        self.stays, self.who, self.hour = stays, who, hour
        self.known: Columns = {}

    def __len__(self) -> int:
        return len(self.who)

    def __getitem__(self, name: str) -> np.ndarray:
        if name not in self.known:
            lasting = self.stays.course.times.get(name, self.stays.traits.get(name))
            self.known[name] = getattr(self, name) if hasattr(type(self), name) else np.asarray(lasting)[self.who]
        return self.known[name]

    def _level(self, organ: str, hours_ago: float = 0) -> np.ndarray:
        position = np.maximum(self.hour - hours_ago, 0) / STEP_HOURS
        step, levels = position.astype(np.intp), self.stays.course.levels[organ]
        before = levels[step, self.who]
        return before + (levels[step + 1, self.who] - before) * (position - step)

    def _between(self, begin: str, end: str) -> np.ndarray:
        return (self[begin] <= self.hour) & (self.hour < self[end])

    def _usual_signs(self, lung: np.ndarray) -> np.ndarray:
        """Under a planted shift, the usual signs follow a decoy that has nothing to do with the course."""
        return lung + self["shift"] * (self["decoy"] - lung)

    def _oxygenation(self, lung: np.ndarray) -> np.ndarray:
        """The ratio of arterial oxygen pressure to the inspired fraction."""
        return 490 * np.exp(self["gas_exchange"] - 0.42 * lung)

    @cached_property
    def infection(self) -> np.ndarray:
        return self._level("infection")

    @cached_property
    def shock(self) -> np.ndarray:
        return self._level("shock")

    @cached_property
    def lung(self) -> np.ndarray:
        return self._usual_signs(self._level("lung"))

    @cached_property
    def shifted_lung(self) -> np.ndarray:
        return self["shift"] * self._level("lung")

    @cached_property
    def severity(self) -> np.ndarray:
        return severity(self.infection, self.lung, self.shock)

    @cached_property
    def infected(self) -> np.ndarray:
        return np.clip(self.infection - 0.6, 0, 1)

    @cached_property
    def collapsing(self) -> np.ndarray:
        return self.in_icu * np.clip(self.shock - 1.2, 0, 1)

    @cached_property
    def in_icu(self) -> np.ndarray:
        return self._between("icu_admission", "icu_discharge")

    @cached_property
    def in_theatre(self) -> np.ndarray:
        return self._between("surgery_start", "surgery_end")

    @cached_property
    def after_surgery(self) -> np.ndarray:
        return self._between("surgery_end", "discharge")

    @cached_property
    def ventilated(self) -> np.ndarray:
        return self._between("intubation", "extubation")

    @cached_property
    def inspired(self) -> np.ndarray:
        """The oxygen fraction given. Staff set it by how the patient was a while ago, each to a target of their own."""
        needed = self["oxygen_target"] / self._oxygenation(self._usual_signs(self._level("lung", hours_ago=3)))
        fraction = np.minimum(0.2 + 0.04 * np.ceil((needed - 0.21) / 0.04), 1)
        return np.maximum(fraction, np.where(self.ventilated, 0.4, 0.21))

    @cached_property
    def device(self) -> np.ndarray:
        """An index into DEVICES: the first whose condition holds."""
        air, tired = self.inspired < 0.22, self["copd"] | self["heart_failure"]
        asleep = air & self["sleep_apnea"] & ((self["admitted_clock"] + self.hour) % 24 < 6)
        conditions = [self.ventilated, asleep, air, self.inspired < 0.37, self.inspired < 0.45, tired]
        return np.select(conditions, range(len(conditions)), len(conditions))

    @cached_property
    def on_oxygen(self) -> np.ndarray:
        return self.inspired > 0.22

    @cached_property
    def pressure_support(self) -> np.ndarray:
        return np.isin(self.device, [DEVICES.index(name) for name in ("IMV", "CPAP", "NIPPV")])

    @cached_property
    def flow(self) -> np.ndarray:
        litres = np.where(self.device == DEVICES.index("High Flow NC"), 20 + 40 * self.inspired, self.inspired * 25 - 5)
        return litres * (self.on_oxygen & ~self.pressure_support)

    @cached_property
    def arterial_oxygen(self) -> np.ndarray:
        return self.inspired * self._oxygenation(self.lung)

    @cached_property
    def desaturating(self) -> np.ndarray:
        """Injured lungs have no reserve, so saturation dips every few hours, whatever oxygen is given."""
        return np.maximum(self.lung - 0.7, 0) * np.maximum(np.sin(self["admitted_clock"] + self.hour), 0) ** 2

    @cached_property
    def saturation(self) -> np.ndarray:
        """The oxygen dissociation curve of Severinghaus (1979)."""
        pressure = self.arterial_oxygen
        return 100 / (1 + 23400 / (pressure * (pressure * pressure + 150)))
