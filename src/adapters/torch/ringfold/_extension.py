"""Loads the compiled half, which fits only the PyTorch that it was built against."""

import atexit
import json
import shlex
import sys
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlparse

import torch
import torch.distributed


def _source() -> str:
    """What pip was given, if that was the source."""
    try:
        origin = json.loads(metadata.distribution("ringfold").read_text("direct_url.json") or "{}")
    except metadata.PackageNotFoundError:
        origin = {}
    if "vcs_info" in origin:
        return shlex.quote(f"{origin['vcs_info']['vcs']}+{origin['url']}")
    if "dir_info" in origin:
        return shlex.quote(unquote(urlparse(origin["url"]).path))
    return "SOURCE_OF_RINGFOLD"


def _describe(build: dict[str, str]) -> str:
    devices = f"CUDA {build['cuda']}" if build["cuda"] else "no CUDA"
    return f"PyTorch {build['version']} ({devices}, commit {build['commit'][:7]})"


def _check_pytorch() -> None:
    built_for = json.loads(Path(__file__).with_name("built_for.json").read_text())
    present = {
        "version": str(torch.__version__),
        "commit": torch.version.git_version or "",
        "cuda": torch.version.cuda or "",
    }
    if built_for != present:
        raise ImportError(
            f"ringfold was built for {_describe(built_for)}, but this is {_describe(present)}. "
            f"Rebuild it:\n    {shlex.quote(sys.executable)} -m pip install --no-build-isolation "
            f"--no-deps --no-cache-dir --force-reinstall {_source()}"
        )


_check_pytorch()

from . import _C  # noqa: E402

__all__ = ["_C"]


@atexit.register
def _end_threads() -> None:
    crashed = getattr(sys, "last_value", None) is not None
    _C.end_threads(crashed)
