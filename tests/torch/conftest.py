import importlib

import pytest
import torch


@pytest.fixture(autouse=True, scope="module")
def lazy_imports(request):
    """Each forked rank of each test would otherwise spend seconds on these."""
    # Ranks that use a device need a parent that has done nothing which might look for one.
    if request.module.__name__ != "test_cuda":
        torch.testing.assert_close(torch.ones(1), torch.ones(1))
        importlib.import_module("torch._dynamo")
