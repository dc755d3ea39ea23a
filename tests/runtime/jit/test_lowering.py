"""The shortened loops, built-ins and wrappers, against the same functions in Python."""

import itertools

import numpy as np
import pytest

from treewright.runtime.jit.decorators import get_entry_point, kernel


@kernel
def hash_ranges(start, stop, step):
    digest = 0
    for value in range(stop):
        digest = (31 * digest + value) % 1009
    for value in range(start, stop):
        digest = (31 * digest + value) % 1009
    for value in range(start, stop, 3):
        digest = (31 * digest + value) % 1009
    for value in range(start, stop, -1):
        digest = (31 * digest + value) % 1009
    for value in range(start, stop, -4):
        digest = (31 * digest + value) % 1009
    for value in range(start, stop, step):
        digest = (31 * digest + value) % 1009
    return digest


@kernel
def apply_builtins(integer, number):
    return min(integer, 2), max(integer, 2, -integer), min(number, 0.5), int(number)


@kernel
def sum_arguments(bounds, parts):
    values, (offset, factor) = parts
    return (bounds[0] + bounds[1] + values[-1] + offset) * factor


def test_ranges_equal_pythons():
    for arguments in itertools.product(range(-6, 7), range(-6, 7), (-2, 5)):
        assert hash_ranges(*arguments) == hash_ranges.py_func(*arguments)


def test_a_step_of_zero_raises():
    with pytest.raises(ValueError, match="must not be zero"):
        hash_ranges(0, 1, 0)


@pytest.mark.parametrize("arguments", [(-5, -1.5), (1, 0.25), (7, 2.75)])
def test_builtins_equal_pythons(arguments):
    assert apply_builtins(*arguments) == apply_builtins.py_func(*arguments)


def test_an_entry_point_checks_nested_arguments():
    values = np.arange(4)
    call = get_entry_point(sum_arguments, (0, 0), (values, (0, 1.0)))
    assert call((1, np.int32(-2)), (values, (10, 0.5))) == 6
    with pytest.raises(OverflowError):
        call((1, 2**63), (values, (10, 0.5)))
    with pytest.raises(SystemError):
        call((1, 2), (values.astype(np.int8), (10, 0.5)))
