"""Runs one model on several streams, and on the test device of tests/cpp/late_device."""

import late_device

import headrace as hr
from support import assert_same


def assert_same_value(actual, expected):
    if isinstance(expected, list):
        for item, expected_item in zip(actual, expected, strict=True):
            assert_same(item, expected_item)
    elif expected is None:
        assert actual is None
    else:
        assert_same(actual, expected)


def check_placement_changes_no_bits(model, calls, seed=0):
    data = model.SerializeToString()
    engines = [hr.load(data, streams=count) for count in (2, 4)]
    engines += [late_device.Model(data, count, seed=seed) for count in (1, 2, 4)]

    pairs = [(hr.load(data, streams=1), engines)]
    pairs += [(hr.load(data, optimize=False), [late_device.Model(data, 1, optimize=False)])]

    for inputs in calls:
        for reference, others in pairs:
            expected = reference.run(inputs)
            for engine in others:
                for name, result in engine.run(inputs).items():
                    assert_same_value(result, expected[name])
