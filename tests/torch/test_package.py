"""The installed package: its command, its hook in `import torch`, and a PyTorch that changed."""

import json
import shutil
import sys
from pathlib import Path

import ringfold
from ranks import run

PACKAGE = Path(ringfold.__file__).parent
COMMAND = Path(sys.executable).with_name("ringfold")

ONE_RANK = """
import sys, torch, torch.distributed as dist
print("imported", "ringfold._C" in sys.modules)
dist.init_process_group(sys.argv[1], store=dist.HashStore(), rank=0, world_size=1)
dist.all_reduce(torch.ones(1))
print(dist.group.WORLD._get_backend(torch.device("cpu")).name())
"""


def one_rank(backend, expect=0, **env):
    return run(sys.executable, "-c", ONE_RANK, backend, env=env, expect=expect)


def test_the_command_runs_on_the_modules_that_the_package_carries(tmp_path):
    assert (PACKAGE / "lib/ringfold/libringfold_transport_ucx.so").exists()
    report = tmp_path / "bench.json"
    bench = [COMMAND, "bench", "all_reduce", "--ranks", 2, "-b", 8, "-e", 8, "--json", report]
    run(*bench, "--transport", "ucx", env={"UCX_TLS": "tcp,self", "UCX_NET_DEVICES": "lo"})
    (row,) = json.loads(report.read_text())["rows"]
    assert (row["transport"], row["wrong"]) == ("ucx", 0)


def test_the_package_has_the_version_of_its_command():
    assert ringfold.__version__ in run(COMMAND, "--version").stdout.split()
    assert not hasattr(ringfold, "version")


def test_a_variable_replaces_the_names_that_a_script_asks_for():
    for name in ("gloo", "nccl"):
        done = one_rank(name, RINGFOLD_REPLACE="Gloo, NCCL")
        assert (done.stdout, done.stderr) == ("imported False\nringfold\n", "")


def test_a_bad_variable_is_reported_and_changes_nothing():
    done = one_rank("gloo", RINGFOLD_REPLACE="gloo,mpi")
    assert done.stdout.endswith("\ngloo\n") and 'but not "mpi"' in done.stderr


def test_a_package_for_another_pytorch_says_how_to_rebuild_it(tmp_path):
    copy = shutil.copytree(PACKAGE, tmp_path / "ringfold", ignore=shutil.ignore_patterns("lib"))
    (copy / "built_for.json").write_text('{"version": "2.1.0", "commit": "abc", "cuda": ""}')
    done = one_rank("ringfold", expect=1, PYTHONPATH=str(tmp_path))
    assert done.stdout == "imported False\n"
    assert "built for PyTorch 2.1.0 (no CUDA" in done.stderr
    assert f"{sys.executable} -m pip install --no-build-isolation" in done.stderr
