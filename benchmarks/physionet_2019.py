"""Cross-validate the sepsis task on all public stays of the PhysioNet 2019 challenge.

Run `python benchmarks/physionet_2019.py DATA FOLDER`, where DATA holds training_setA.tar.gz and training_setB.tar.gz.
"""

import sys
from pathlib import Path

import tomlkit
from physionet_shared import loaded, show_cross_validation
from timing import lungcast


def main(data: Path, folder: Path) -> None:
    lake = loaded(folder, "physionet2019", {name: [data / f"training_set{name}.tar.gz"] for name in "AB"})
    settings = tomlkit.parse(lake.settings_path.read_text())
    # With so small a share, no patient is set aside as a test split.
    lake.settings_path.write_text(tomlkit.dumps(settings | {"evaluation": {"test_share": 1e-12}}))
    lungcast(lake.root, "train", "sepsis", "--train", "A,B")
    show_cross_validation(lake, "sepsis", "utility", "auroc", "auprc")


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
