"""The C++ trainer's checkpoints, as the safetensors package reads and writes them."""

import json
import struct
import sys

import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from ranks import run
from ringfold.train import Sampler


def write_idx(path, values):
    header = struct.pack(f">4B{values.ndim}I", 0, 0, 8, values.ndim, *values.shape)
    path.write_bytes(header + bytes(values.flatten().tolist()))


def test_a_checkpoint_opens_with_safetensors_and_resumes_after_it_is_rewritten(tmp_path):
    labels = torch.arange(60) % 3
    noise = torch.randint(100, (60, 2, 3), generator=torch.Generator().manual_seed(0))
    images = noise + 150 * (torch.arange(3) == labels[:, None, None])
    for part in ("train", "t10k"):
        write_idx(tmp_path / f"{part}-images-idx3-ubyte", images)
        write_idx(tmp_path / f"{part}-labels-idx1-ubyte", labels)

    def train(*flags):
        command = [sys.executable, "-m", "ringfold", "train", "--data", tmp_path, "--ranks", 2]
        recipe = ["--hidden", 5, "--batch", 8, "--zero", 1, "--epochs", 2]
        run(*command, *recipe, *flags, "--json", tmp_path / "report.json")
        return json.loads((tmp_path / "report.json").read_text())["parameters_hash"]

    saved, rewritten = tmp_path / "saved.safetensors", tmp_path / "rewritten.safetensors"
    train("--steps", 11, "--checkpoint", saved)
    tensors = load_file(saved)
    with safe_open(saved, "pt") as file:
        metadata = file.metadata()

    prefix = "optimizer.momentum."
    names = [name.removeprefix(prefix) for name in tensors if name.startswith(prefix)]
    assert sorted(tensors[f"model.{name}"].numel() for name in names) == [3, 5, 5 * 3, 6 * 5]
    for name in names:
        values, variance = tensors[f"model.{name}"], tensors[f"optimizer.variance.{name}"]
        assert values.dtype == torch.float32 and values.isfinite().all()
        assert variance.shape == values.shape and variance.min() >= 0 and variance.max() > 0
    assert (metadata["ringfold.format_version"], metadata["updates"]) == ("1", "11")
    place = {key: metadata[f"sampler.{key}"] for key in ("fingerprint", "epoch", "batch")}
    assert place == Sampler(60, 8).state_dict() | {"epoch": "1", "batch": "3"}

    save_file(tensors, rewritten, metadata)
    assert train("--resume", rewritten) == train()
