"""Editors and mocks read signatures, which on Python 3.14 evaluates their annotations."""

import inspect

import pytest

from ir_engine import DuplicateReport, Hit, Index, IndexManager, Results


@pytest.mark.parametrize("public_class", [Index, IndexManager, Results, Hit, DuplicateReport])
def test_public_methods_can_be_inspected(public_class):
    for name, method in inspect.getmembers(public_class, inspect.isfunction):
        if not name.startswith("_"):
            assert inspect.signature(method).parameters, name
