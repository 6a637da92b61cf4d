"""`Tensor.__dlpack__`, as the array API standard has it."""

import numpy as np
import pytest

import headrace as hr
from support import assert_same

VALUES = np.arange(6, dtype=np.float32).reshape(2, 3)


@pytest.mark.parametrize("copy", [None, False, True])
@pytest.mark.parametrize(
    ("version", "name"),
    [
        (None, "dltensor"),
        ((0, 8), "dltensor"),
        ((1, 0), "dltensor_versioned"),
        ((2, 0), "dltensor_versioned"),
    ],
)
def test_the_capsule_has_the_version_that_the_consumer_knows(version, name, copy):
    capsule = hr.Tensor(VALUES, "cpu").__dlpack__(max_version=version, copy=copy)
    assert f'"{name}"' in repr(capsule)


def test_memory_is_shared_unless_a_copy_is_asked_for():
    tensor = hr.Tensor(VALUES, "cpu")
    shared, copied = np.from_dlpack(tensor), np.from_dlpack(tensor, copy=True)

    shared += 1
    assert_same(tensor.numpy(), VALUES + 1)
    del tensor
    assert_same(shared, VALUES + 1)
    assert_same(copied, VALUES)


@pytest.mark.parametrize("options", [{"dl_device": (2, 0), "copy": False}, {"dl_device": (8, 0)}])
def test_a_device_that_cannot_be_reached_is_a_buffer_error(options):
    with pytest.raises(BufferError):
        hr.Tensor(VALUES, "cpu").__dlpack__(**options)
