"""Runs at the end of every `import torch`, so it is quick, and never fails."""

import os
import sys

# Each is set in all processes of mpirun, mpiexec or srun.
_LAUNCHER_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "PMIX_RANK", "SLURM_STEP_NUM_TASKS")


def _prepare() -> None:
    dist = sys.modules.get("torch.distributed")
    if dist is None or not dist.is_available():
        return
    from . import _backend

    # Before 2.14, PyTorch does not look a backend up by its name.
    if not hasattr(dist.Backend, "_ensure_backend_registered"):
        _backend.register("ringfold")
    if any(name in os.environ for name in _LAUNCHER_VARIABLES):
        from . import _rendezvous

        _rendezvous.install()
    names = os.environ.get("RINGFOLD_REPLACE", "").strip()
    if names.lower() not in ("", "none"):
        try:
            _backend.replace(names.split(","))
        except ValueError as error:
            raise ValueError(f"RINGFOLD_REPLACE has no effect: {error}") from None


def autoload() -> None:
    try:
        _prepare()
    except Exception as error:
        # Not warnings.warn(), which may be set to raise.
        print(f"ringfold: {error}", file=sys.stderr)
