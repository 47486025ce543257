"""An operator in an arm that is not chosen cannot fail a run-time check."""

import numpy as np
import pytest
from elaborated import run

from akg.dsl.reference import OutOfBounds

TABLE, IDS = np.float32([[1, -2], [3, 4], [5, 6]]), np.array([0, 7, 2])
HEAD = "op f(table: f32[N, D], ids: i64[K]) -> (y) { valid = ids[:, None] < N; "
ARMS = {
    "y = where(valid, index_select(table, 0, ids), -1)": [[1, -2], [-1, -1], [5, 6]],
    "y = relu(embedding(ids, table)) + 1 if valid else 0": [[2, 1], [0, 0], [6, 7]],
    "y = 9 if not valid else reduce_sum(take(table, ids, 0), 1, true)": [[-1], [9], [11]],
    "y = valid and embedding(ids, softmax(table)) > 0.5": [[True, False], [False, False], [False, True]],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("body", ARMS)
def test_it_runs_only_where_it_is_chosen(body, dynamic):
    assert run(HEAD + body + " }", TABLE, IDS, dynamic=dynamic).tolist() == ARMS[body]


def test_it_still_faults_where_it_is_chosen():
    with pytest.raises(OutOfBounds):
        run(HEAD + "y = 0 if valid else embedding(ids, table) }", TABLE, IDS)
