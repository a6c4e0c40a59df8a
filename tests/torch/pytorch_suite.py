"""Runs the installed PyTorch's distributed_test, and writes each test's outcome as JSON.

Usage: pytorch_suite.py ringfold|gloo FILE [TEST ...]

Without names it runs a seeded third of the tests, or all under TEST_LONG.
"""

import json
import os
import sys
import unittest
from pathlib import Path

# Many tests skip a backend that they do not know, so ringfold stands in for Gloo.
os.environ.update(BACKEND="gloo", WORLD_SIZE="3")

from torch.testing._internal.distributed import distributed_test  # noqa: E402

import ringfold  # noqa: E402
from ranks import FORK, sampled  # noqa: E402

if sys.argv[1] == "ringfold":
    ringfold.replace("gloo")
    # Half of the tests also count the profiler's events, which bear the true name.
    find_events = distributed_test.get_profiling_event
    distributed_test.get_profiling_event = lambda name, *more, **options: find_events(
        name.replace("gloo:", "ringfold:"), *more, **options
    )


class Suite(distributed_test.TestDistBackend, distributed_test.DistributedTest._DistTestBase):
    def setUp(self):
        super().setUp()
        self._start_processes(FORK.Process)


outcomes = {}
for name in sys.argv[3:] or sampled(unittest.defaultTestLoader.getTestCaseNames(Suite), 3):
    result = unittest.TestResult()
    unittest.TestSuite([Suite(name)]).run(result)
    faults = [text for _, text in result.errors + result.failures]
    outcomes[name] = faults[0] if faults else "skipped" if result.skipped else "passed"
Path(sys.argv[2]).write_text(json.dumps(outcomes, indent=1))
