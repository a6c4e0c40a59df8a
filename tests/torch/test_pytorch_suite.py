"""PyTorch's own distributed_test passes wherever it passes on Gloo."""

import json
import sys

from ranks import HERE, LONG, run

TESTS_OF_THE_NAME = [
    "test_ddp_logging_data_cpu",
    "test_isend_autograd_profiler",
    "test_isend_torch_profiler",
    "test_send_recv_with_tag_autograd_profiler",
    "test_send_recv_with_tag_torch_profiler",
]


def test_only_tests_of_the_name_fail(tmp_path):
    def outcomes(backend, *names):
        run(sys.executable, HERE / "pytorch_suite.py", backend, tmp_path / backend, *names)
        return json.loads((tmp_path / backend).read_text())

    ours = outcomes("ringfold")
    for name in TESTS_OF_THE_NAME:
        if LONG or name in ours:
            assert "' != 'gloo" in ours.pop(name)
    # Most tests skip without a GPU. A third holds 28 of the others on average, give or take 4.
    assert list(ours.values()).count("passed") >= (85 if LONG else 15)
    if failed := {name: text for name, text in ours.items() if text not in ("passed", "skipped")}:
        on_gloo = outcomes("gloo", *failed)
        assert {name: text for name, text in failed.items() if on_gloo[name] == "passed"} == {}
