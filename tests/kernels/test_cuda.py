"""The CUDA kernels, which are built where there is an nvcc."""

import pytest

from rigs.place import BUILD

NO_GPU = 77
CHECK = BUILD / "tests" / "waypost-cuda-check"
pytestmark = pytest.mark.skipif(not CHECK.exists(), reason="the build found no nvcc that works")


@pytest.mark.parametrize("where", ["on the host", "on the GPU"])
def test_every_variant_is_right(place, where):
    result = place.run([CHECK], status=None)
    assert result.returncode in (0, NO_GPU), result.stderr
    if where == "on the GPU" and result.returncode == NO_GPU:
        pytest.skip("there is no GPU")
    assert f"every variant is right {where}" in result.stdout
    assert f"the layers agree {where}" in result.stdout
