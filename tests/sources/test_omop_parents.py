import shutil

from lakes import write
from specs import at, tables_of

HEADER = (
    "visit_detail_id,person_id,visit_occurrence_id,visit_detail_concept_id,visit_detail_start_date,"
    "visit_detail_end_date,visit_detail_start_datetime,visit_detail_end_datetime,parent_visit_detail_id\n"
)


def test_a_parent_in_another_part_of_the_export_leaves_its_icu_stay(cases, folder):
    shutil.copytree(cases / "formats/death-after-discharge", folder)
    (visit,) = tables_of(folder, format="omop").encounters.iter_rows(named=True)
    day, ids = f"{visit['admit_time']:%Y-%m-%d}", f"{visit['patient_id']},{visit['admission_id']}"
    write(folder, "visit_detail_1.csv", f"{HEADER}2,{ids},32037,{day},{day},{day} 20:00,{day} 22:00,1\n")
    write(folder, "visit_detail_2.csv", f"{HEADER}1,{ids},9201,{day},{day},{day} 19:00,{day} 23:00,\n")
    assert tables_of(folder, format="omop").encounters["icu_admit_time"].to_list() == [at(f"{day} 20:00")]
    write(folder, "visit_detail_3.csv", f"{HEADER}2,{ids},9201,{day},{day},{day} 20:00,{day} 22:00,1\n")
    assert tables_of(folder, format="omop").encounters["icu_admit_time"].to_list() == [None]
