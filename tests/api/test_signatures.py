"""Tools such as `mock.create_autospec` read the signatures of public functions."""

import inspect

import pytest

import treewright


@pytest.mark.parametrize("name", treewright.__all__)
def test_signatures_can_be_inspected(name):
    member = getattr(treewright, name)
    candidates = vars(member).values() if inspect.isclass(member) else [member]
    for function in filter(inspect.isfunction, candidates):
        assert isinstance(inspect.signature(function), inspect.Signature)
