"""Seeded views, and what NumPy gives for them."""

import numpy as np


def expected_view(x, shape, strides, offset=0):
    row = np.ascontiguousarray(x).reshape(-1)
    if 0 in shape:
        return np.empty(shape, x.dtype)

    # As opaque bytes, which keeps a record's padding and a NaN's payload.
    items = row.view(f"V{x.itemsize}")[offset:]
    byte_strides = [stride * x.itemsize for stride in strides]
    return np.lib.stride_tricks.as_strided(items, shape, byte_strides).copy().view(x.dtype)


def random_view(random, size, ranks=range(5)):
    """The shape, strides and offset of a view within `size` elements. Many touch an end."""
    while True:
        rank = random.choice(ranks)
        shape = random.choice([1, 2, 3, 4, 5, 9, 17, 70][: 8 if rank < 3 else 6], rank)

        # Those of a permuted tensor, some of them then changed.
        order = random.permutation(rank)
        strides = np.empty(rank, np.int64)
        strides[order] = np.cumprod([1, *shape[order]])[:-1]
        strides *= random.choice([1, 1, 1, 1, -1, 2, 0], rank)
        strides = np.where(random.random(rank) < 0.2, random.integers(-5, 6, rank), strides)

        reaches = (shape - 1) * strides
        lowest, highest = -reaches[reaches < 0].sum(), size - 1 - reaches[reaches > 0].sum()
        if lowest <= highest:
            offset = random.choice([lowest, highest, random.integers(lowest, highest + 1)])
            return shape.tolist(), strides.tolist(), int(offset)


def random_layout(random, cube):
    """`cube`, which has three axes, or one of several views of it."""
    views = [
        cube,
        cube.reshape(-1)[::-2],
        cube.transpose(2, 0, 1),
        cube[::-1, 1:, ::2],
        cube[None, :, ::-1],
        np.broadcast_to(cube[:, :1], cube.shape),
    ]
    return views[random.integers(len(views))]
