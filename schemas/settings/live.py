"""Settings for scoring a site every hour. Every run stores them, so they name files and hold no secret."""

from datetime import timedelta
from typing import Annotated, Literal, Self

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from .section import Section

LOOK_BACK_HOURS = 3  # Every cycle looks this far back for times that have no score yet.
LONGEST_NAME = 20  # Of an application, facility or authority in HL7.

Name = Annotated[str, Field(max_length=LONGEST_NAME)]


class Receiver(Section):
    """The hospital's MLLP listener. Spark's executors connect to it, and read the files that are named here."""

    host: str = Field(min_length=1)
    port: int = Field(ge=1, le=65535)
    tls: bool = True
    """MLLP has no encryption of its own. Turn this off only inside a tunnel or on one machine."""
    ca_file: str | None = None
    """The authorities that may vouch for the receiver, as PEM. The default is the system's."""
    certificate_file: str | None = None
    """Our own certificate, as PEM, for a receiver that asks for one."""
    key_file: str | None = None
    """Its unencrypted key, unless `certificate_file` holds that too."""
    timeout_seconds: PositiveFloat = 10
    """How long to wait for a connection, and for each acknowledgement."""
    attempts: PositiveInt = 3
    """How often one cycle tries a message. Later cycles go on trying until it is stale."""
    pause_seconds: float = Field(default=2, ge=0)
    """The pause before the second attempt. It doubles with each further one."""
    most_minutes: PositiveFloat = 10
    """How long one cycle goes on sending, so that a slow receiver cannot hold up the other sites."""
    application: Name = ""
    """The receiving application, for MSH-5."""
    facility: Name = ""
    """The receiving facility, for MSH-6."""
    processing: Literal["P", "T", "D"] = "P"
    """Production, training or debugging, for MSH-11."""
    authority: Name = ""
    """Who assigned the ids of patients and visits. The default is the site's name."""
    patient_id_type: str = "PI"
    """What kind of id the feed's patient_id is, from HL7's table 0203: `MR` if it is the medical record number."""
    codes: dict[str, str] = Field(default_factory=dict)
    """The hospital's code for the score of each target, for OBX-3. The default is the target's name."""

    @model_validator(mode="after")
    def _files_are_used(self) -> Self:
        if not self.tls and (self.ca_file or self.certificate_file):
            raise ValueError("certificates need `tls = true`")
        if self.key_file and not self.certificate_file:
            raise ValueError("key_file needs a certificate_file")
        return self


class LiveSettings(Section):
    tasks: list[str] | None = None
    """The tasks to score. The default is all that are trained."""
    stale_hours: PositiveFloat = 3
    """No score is sent later than this after its time. It leaves room for a feed's delay and one failed cycle."""
    quiet_hours: PositiveFloat = 4
    """No score is sent if the inputs that the serving model rests on were last taken longer than this before it."""
    ward_quiet_hours: PositiveFloat = 12
    """The same outside intensive care, where vitals are taken a few times a day."""
    preoperative_days: PositiveFloat = 30
    """The same for `surgery`, whose inputs include tests from before the operation."""
    catch_up_hours: int = Field(default=24, ge=LOOK_BACK_HOURS)
    """After missed cycles, prediction times this far back still enter the record."""
    receiver: Receiver | None = None
    """Where scores go once the site has left silent mode."""

    @property
    def stale(self) -> timedelta:
        return timedelta(hours=self.stale_hours)
