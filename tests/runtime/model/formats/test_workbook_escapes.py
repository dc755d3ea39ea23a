from zipfile import ZipFile

import numpy as np

from treewright.runtime.io.tabular.table import DictionaryColumn
from treewright.runtime.model.formats import predictions


def test_text_that_resembles_an_xml_escape_is_escaped(tmp_path):
    column = DictionaryColumn(np.array([0]), ["a_x000D_b"])
    predictions.write_columns({"text": column}, tmp_path / "o.xlsx", raw=False)
    with ZipFile(tmp_path / "o.xlsx") as archive:
        assert b"a_x005F_x000D_b" in b"".join(map(archive.read, archive.namelist()))
