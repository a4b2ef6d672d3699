import numpy as np
import pandas as pd
import pytest

from wdro import studies

ROWS = pd.DataFrame(np.random.default_rng(0).normal(5, 1, (100, 3)), columns=[*"abc"]).assign(label=[1, -1] * 50)


@pytest.mark.parametrize("kind", studies.CORRUPTIONS)
def test_exactly_the_stated_share_changes_and_labels_do_not(kind):
    dirty, spoiled = studies.corrupt(ROWS, 0.29, kind, random_state=1)
    assert spoiled.sum() == 29
    np.testing.assert_array_equal((dirty != ROWS).any(axis=1), spoiled)
    np.testing.assert_array_equal(dirty["label"], ROWS["label"])
    assert dirty.equals(studies.corrupt(ROWS, 0.29, kind, random_state=1)[0])
    assert not dirty.equals(studies.corrupt(ROWS, 0.29, kind, random_state=2)[0])


def test_a_local_corruption_moves_each_good_row_by_the_shift():
    dirty, spoiled = studies.corrupt(ROWS, 0.1, lambda rows, table, rng: 0 * rows - 9999, shift=0.3, random_state=0)
    np.testing.assert_allclose(np.linalg.norm(dirty - ROWS, axis=1)[~spoiled], 0.3)
    assert (dirty.loc[spoiled, "a"] == -9999).all()
