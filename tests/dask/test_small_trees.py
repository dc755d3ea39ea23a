import dask.dataframe as dd
import pandas as pd
import pytest

import treewright
from tests.tree_models import make_mixed_rows


def test_a_small_tree_scores_a_dask_frame_but_does_not_learn_from_one():
    rows = pd.DataFrame(make_mixed_rows(600)).drop(columns=["date", "2nd"])
    lazy, model = dd.from_pandas(rows, 3), treewright.train(rows, max_leaves=10)
    classes = model.predict(lazy).compute(scheduler="sync")
    assert classes.tolist() == model.predict(rows).tolist()
    probabilities = model.predict_proba(lazy).compute(scheduler="sync")
    assert (probabilities.to_numpy() == model.predict_proba(rows)).all()
    assert model.apply(lazy).compute(scheduler="sync").tolist() == list(
        model.apply(rows)
    )
    with pytest.raises(treewright.TreewrightError, match="rows in memory"):
        treewright.train(lazy, max_leaves=10)
