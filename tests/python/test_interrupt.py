"""A signal's handler can stop a long call, as that of Ctrl-C does."""

import plait
import pytest


@pytest.mark.parametrize("multiply", [plait.matmul, plait.functional.linear])
def test_a_product_that_would_take_minutes(interrupt_soon, multiply):
    x = plait.ones(1).expand(8000, 200_000)
    other = x.T if multiply is plait.matmul else x
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        multiply(x, other)


def test_a_save_leaves_the_old_file(interrupt_soon, tmp_path):
    path = tmp_path / "x.safetensors"
    plait.save({"old": plait.ones(1)}, path)
    with pytest.raises(KeyboardInterrupt):
        interrupt_soon()
        plait.save({"new": plait.ones(1).expand(750_000_000)}, path)
    assert list(plait.load(path)) == ["old"] and list(tmp_path.iterdir()) == [path]
