import pytest
import torch

from rlrun.engine.agreement import find_disagreement


@pytest.mark.parametrize("wrong_row", [0, 1, 3])
def test_a_write_to_the_wrong_row_of_a_large_tensor_is_found(wrong_row):
    table = torch.zeros(4, 300_000)
    assert find_disagreement(lambda: table[2].add_(1), lambda: table[wrong_row].add_(1), [table])
    assert not table.any()
