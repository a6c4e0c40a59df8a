"""Checks a recipe, trains with it and evaluates. Run: torchrun --nproc-per-node 3 train.py"""

import torch
import torch.distributed as dist
from torch import nn
from torch.nn.functional import cross_entropy
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import TensorDataset

from ringfold.train import Loader, Sampler, gather_metrics, global_mean, run_checks


def loss_of(model: nn.Module, batch: list[torch.Tensor]) -> torch.Tensor:
    points, labels = batch
    return global_mean(cross_entropy(model(points), labels, reduction="sum"), len(labels))


def optimizer_of(model: nn.Module) -> torch.optim.Optimizer:
    return torch.optim.AdamW(model.parameters(), lr=0.03)


dist.init_process_group("ringfold")
torch.manual_seed(0)
points = torch.randn(1025, 2)
dataset = TensorDataset(points, (points.norm(dim=1) > 1).long())
model = nn.Sequential(nn.Linear(2, 32), nn.ReLU(), nn.Linear(32, 2))
# An epoch's last batch has one example, so all ranks but one have none.
loader = Loader(dataset, Sampler(len(dataset), batch=64))

for result in run_checks(model, loader, loss_of, optimizer=optimizer_of):
    if dist.get_rank() == 0:
        print("passed" if result.passed else "FAILED", f"{result.name}: {result.detail}")

replica = DistributedDataParallel(model)
optimizer = optimizer_of(replica)
for _ in range(3):
    for batch in loader:
        optimizer.zero_grad()
        loss_of(replica, batch).backward()
        optimizer.step()

examples: list[int] = []
hits: list[bool] = []
with torch.no_grad():
    for points, labels in loader:
        examples += loader.share
        hits += (model(points).argmax(1) == labels).tolist()
metrics = gather_metrics(examples, hits)
if dist.get_rank() == 0:
    print(f"{int(metrics.values.sum())} of {len(metrics.examples)} are right")
dist.destroy_process_group()
