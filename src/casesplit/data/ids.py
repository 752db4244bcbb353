"""Participant ids."""

import numpy as np

from casesplit.core.arrays import Bools
from casesplit.data.headings import Field
from casesplit.data.sheet import Sheet

_ID_NAMES = "USUBJID participant_id subject_id patient_id pub_id ptid pid SUBJID participant subject"
ID_FIELD = Field("id", "text", aliases=tuple(_ID_NAMES.split()))


def require_distinct_ids(sheet: Sheet, rows: Bools) -> None:
    ids = sheet.cells["id"]
    if ids.has_nulls():
        rows = rows & ids.is_not_null().to_numpy()
    hashes = ids.hash().to_numpy()[rows]  # sorting these is several times quicker than comparing the ids
    hashes.sort()
    if (hashes[1:] == hashes[:-1]).any():
        repeated = np.zeros(len(sheet), dtype=bool)
        repeated[rows] = ids.filter(rows).is_duplicated().to_numpy()
        sheet.refuse(repeated, "id", "the id is duplicated, and each participant must have one row")
