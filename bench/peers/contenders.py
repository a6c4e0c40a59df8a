"""Who takes part, and how each is installed, built and launched."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass, field
from pathlib import Path

SOURCES = Path(__file__).resolve().parent
ROOT = SOURCES.parent.parent
BUILD = ROOT / "build"
CORES = len(os.sched_getaffinity(0))

DROP_IN = "ringfold"
API = "C++ API"
BARE = "bare sum"
PEERS = ("Open MPI 4", "Open MPI 5", "UCC", "MPICH", "Intel MPI", "Gloo")

# No traffic leaves the host.
_LOOPBACK = {
    "OMPI_MCA_oob_tcp_if_include": "lo",
    "OMPI_MCA_btl_tcp_if_include": "lo",
    "UCX_NET_DEVICES": "lo",
    "FI_TCP_IFACE": "lo",
    "RINGFOLD_IFNAME": "lo",
}


class Unavailable(Exception):
    """Says why a contender cannot take part."""


@dataclass
class Contender:
    name: str
    launcher: list[str]
    program: Path
    # For the ranks alone.
    variables: dict[str, str] = field(default_factory=dict)
    # For the launcher too.
    launcher_variables: dict[str, str] = field(default_factory=lambda: dict(_LOOPBACK))


def _run(*command: str | Path) -> None:
    if subprocess.run(command, cwd=ROOT, stdout=sys.stderr, check=False).returncode != 0:
        raise Unavailable(f"{' '.join(map(str, command))} failed")


def build_own() -> None:
    _run("tools/setup", "bench")
    _run("cmake", "--preset", "dev", "--log-level=WARNING")
    _run("cmake", "--build", BUILD, "--target", "beside_peers")


def _from_conda(name: str, *packages: str) -> Path:
    prefix = BUILD / "peers" / name
    if not (prefix / "bin/mpiexec").exists():
        if shutil.which("micromamba") is None:
            raise Unavailable("it comes from conda-forge, and micromamba is not installed")
        _run("micromamba", "create", "-qy", "-p", prefix, "-c", "conda-forge", *packages)
    return prefix


def _compile(prefix: Path, headers: Path) -> Path:
    program = prefix / "bin/mpi_contender"
    newest = max(source.stat().st_mtime for source in SOURCES.glob("*.?pp"))
    if not program.exists() or program.stat().st_mtime < newest:
        sources = [SOURCES / f"{name}.cpp" for name in ("contender", "workload", "mpi_library")]
        _run(
            *(os.environ.get("CXX", "c++"), "-std=c++20", "-O3", "-DOMPI_SKIP_MPICXX"),
            "-DMPICH_SKIP_MPICXX",
            f"-I{headers}/include",
            *sources,
            *("-o", str(program)),
            *(f"-L{prefix}/lib", f"-Wl,-rpath,{prefix}/lib", "-lmpi"),
        )
    return program


# Each MPI is told when ranks outnumber cores, so that it yields rather than spins.
def _open_mpi_launcher(mpiexec: str, ranks: int) -> list[str]:
    placing = ["--bind-to", "core"]
    if ranks > CORES:
        placing = ["--oversubscribe", "--bind-to", "none", "--mca", "mpi_yield_when_idle", "1"]
    return [mpiexec, "--allow-run-as-root", "-n", str(ranks), *placing]


def _on_system_mpi(name: str, library: str, ranks: int) -> Contender:
    program = BUILD / "bin" / f"{library}_contender"
    if not program.exists():
        raise Unavailable(f"{program} was not built")
    mpiexec = shutil.which("mpiexec.openmpi") or "mpiexec"
    return Contender(name, _open_mpi_launcher(mpiexec, ranks), program)


def _open_mpi_5(name: str, ranks: int) -> Contender:
    prefix = _from_conda("openmpi", "openmpi=5", "ucc", "ucx")
    launcher = _open_mpi_launcher(f"{prefix}/bin/mpiexec", ranks)
    if name == "UCC":
        launcher += ["--mca", "coll_ucc_enable", "1", "--mca", "coll_ucc_priority", "100"]
    return Contender(name, launcher, _compile(prefix, prefix))


def _mpich(name: str, ranks: int) -> Contender:
    prefix = _from_conda("mpich", "mpich=5")
    binding = "none" if ranks > CORES else "core"
    launcher = [f"{prefix}/bin/mpiexec", "-iface", "lo", "-n", str(ranks), "-bind-to", binding]
    contender = Contender(name, launcher, _compile(prefix, prefix))
    if ranks > CORES:
        # It has no way to yield, but can be made to nap.
        contender.variables = {
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE": "1",
            "MPIR_CVAR_CH4_PROGRESS_THROTTLE_NO_PROGRESS_COUNT": "16",
        }
    return contender


def _intel_mpi(name: str, ranks: int) -> Contender:
    prefix = _from_conda("intel", "impi_rt")
    # Its package has no headers, but it shares MPICH's ABI.
    program = _compile(prefix, _from_conda("mpich", "mpich=5"))
    launcher = [f"{prefix}/bin/mpiexec", "-iface", "lo", "-n", str(ranks)]
    contender = Contender(name, launcher, program)
    contender.launcher_variables |= {"I_MPI_ROOT": str(prefix), "I_MPI_FABRICS": "shm"}
    if ranks > CORES:
        contender.launcher_variables |= {
            "I_MPI_PIN": "0",
            "I_MPI_SPIN_COUNT": "1",
            "I_MPI_THREAD_YIELD": "2",
        }
    return contender


def prepare(name: str, ranks: int) -> Contender:
    if name in ("Open MPI 5", "UCC"):
        return _open_mpi_5(name, ranks)
    if name == "MPICH":
        return _mpich(name, ranks)
    if name == "Intel MPI":
        return _intel_mpi(name, ranks)
    library = {API: "ringfold", BARE: "bare", "Gloo": "gloo"}.get(name, "mpi")
    contender = _on_system_mpi(name, library, ranks)
    if name == DROP_IN:
        contender.variables["LD_PRELOAD"] = str(BUILD / "lib/libringfold_mpi.so")
        # For its count of the calls that it took.
        contender.variables["RINGFOLD_LOG"] = "info"
    return contender
