"""Prints, as CMake commands, how to build against the PyTorch of this interpreter."""

import os

os.environ["TORCH_DEVICE_BACKEND_AUTOLOAD"] = "0"

import torch
from torch.utils import cpp_extension

OLDEST = "2.13"

if torch.__version__ < OLDEST or not torch.distributed.is_available():
    raise SystemExit(
        f"ringfold needs PyTorch {OLDEST} or later, with torch.distributed; "
        f"this is {torch.__version__}"
    )

# conda keeps the headers in the environment's own folder.
conda_headers = os.path.join(os.path.dirname(torch.__file__), *[os.pardir] * 4, "include")
folders = cpp_extension.include_paths()
if os.path.isdir(os.path.join(conda_headers, "ATen")):
    conda_headers = os.path.realpath(conda_headers)
    folders += [conda_headers, os.path.join(conda_headers, "torch/csrc/api/include")]

facts = {
    "INCLUDE_DIRS": ";".join(folders),
    "LIBRARY_DIRS": ";".join(cpp_extension.library_paths()),
    "VERSION": torch.__version__,
    "COMMIT": torch.version.git_version,
    "CUDA": torch.version.cuda or "",
}
for name, value in facts.items():
    print(f"set(RINGFOLD_TORCH_{name} [==[{value}]==])")
