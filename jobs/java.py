"""What Spark needs besides Python: a Java runtime and Delta's two JARs."""

import hashlib
import os
import re
import shutil
import subprocess
import tempfile
from importlib.resources import files
from pathlib import Path

from platformdirs import user_cache_path

from ..schemas.errors import LungcastError

DELTA_VERSION = "4.4.1"
_CHECKSUMS = {
    "delta-spark_4.1_2.13": "ef0e152d6f43a22a4fed7b65a1b7508cee1e20a70f7d301fb53c6a9225e1b979",
    "delta-storage": "f585818d646cb3625b305270ec24f3e6f0b6ea63ed9bac1ae8f340f8faaeae8f",
}
_HOW_TO_INSTALL = (
    "Install Java 17 or 21 with `sudo apt-get install openjdk-17-jre-headless`, `brew install openjdk@17` or "
    "`conda install -c conda-forge openjdk=17`, or point JAVA_HOME at one."
)


def find_java() -> str:
    home = os.environ.get("JAVA_HOME")
    java = shutil.which("java", path=f"{home}/bin" if home else None)
    if java is None:
        raise LungcastError(
            f"Spark needs Java, and there is none {'in JAVA_HOME' if home else 'here'}. {_HOW_TO_INSTALL}"
        )
    banner = subprocess.run([java, "-version"], capture_output=True, text=True).stderr
    major = re.search(r'version "(\d+)', banner)
    if major is None or int(major[1]) < 17:
        raise LungcastError(f"{java} is too old for Spark. {_HOW_TO_INSTALL}")
    return java


def delta_jars(java: str) -> list[Path]:
    """The JARs, fetched from Maven Central once and then kept in the user's cache."""
    folder = user_cache_path("lungcast", ensure_exists=True)
    jars = {name: folder / f"{name}-{DELTA_VERSION}.jar" for name in _CHECKSUMS}
    for name, jar in jars.items():
        if not jar.exists():
            _fetch(java, name, jar)
    return list(jars.values())


def _fetch(java: str, name: str, jar: Path) -> None:
    ivy = next(Path(str(files("pyspark") / "jars")).glob("ivy-*.jar"))
    with tempfile.TemporaryDirectory(dir=jar.parent) as scratch:
        draft = Path(scratch) / jar.name
        pattern = f"{scratch}/[artifact]-[revision].[ext]"
        artifact = ["-dependency", "io.delta", name, DELTA_VERSION, "-confs", "master", "-notransitive"]
        subprocess.run([java, "-jar", ivy, *artifact, "-cache", scratch, "-retrieve", pattern], capture_output=True)
        if not draft.exists():
            raise LungcastError(f"{jar.name} could not be fetched from Maven Central. Copy it into {jar.parent}.")
        if hashlib.sha256(draft.read_bytes()).hexdigest() != _CHECKSUMS[name]:
            raise LungcastError(f"The {jar.name} that was fetched has the wrong checksum, and was not kept.")
        draft.replace(jar)
