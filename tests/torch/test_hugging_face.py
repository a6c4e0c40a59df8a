"""Accelerate and Trainer, which ask for Gloo by name on a CPU."""

import json
import os
import socket

import pytest
import torch
import torch.distributed as dist
from accelerate import Accelerator
from transformers import (
    AutoModelForSequenceClassification,
    AutoTokenizer,
    Trainer,
    TrainingArguments,
)

import ringfold
from ranks import run_ranks, sampled

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
TEXTS = [f"the {thing} was {verdict}" for thing in ("film", "soup", "trip", "book")
         for verdict in ("dreadful", "wonderful")]  # fmt: skip


@pytest.fixture(scope="module")
def task():
    torch.manual_seed(0)
    model = AutoModelForSequenceClassification.from_pretrained(MODEL, num_labels=2)
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    tokens = AutoTokenizer.from_pretrained(MODEL)(TEXTS, padding=True, return_tensors="pt")
    examples = [
        {name: column[i] for name, column in tokens.items()} | {"labels": torch.tensor(i % 2)}
        for i in range(len(TEXTS))
    ]
    return model, examples


def with_trainer(model, examples, folder):
    arguments = TrainingArguments(
        folder,
        use_cpu=True,
        num_train_epochs=3,
        per_device_train_batch_size=2,
        learning_rate=2e-4,
        logging_steps=1,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    trainer = Trainer(model, arguments, train_dataset=examples, eval_dataset=examples)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    return [*losses, trainer.evaluate()["eval_loss"]]


def with_accelerate(model, examples, _folder):
    accelerator = Accelerator(cpu=True)
    model, optimizer, loader, nine = accelerator.prepare(
        model,
        torch.optim.AdamW(model.parameters(), 2e-4),
        torch.utils.data.DataLoader(examples, batch_size=2),
        torch.utils.data.DataLoader(range(9), batch_size=2),
    )
    losses = []
    for _ in range(3):
        for batch in loader:
            loss = model(**batch).loss
            accelerator.backward(loss)
            optimizer.step()
            optimizer.zero_grad()
            losses.append(accelerator.reduce(loss.detach(), "mean").item())
    gathered = torch.cat([accelerator.gather_for_metrics(batch) for batch in nine])
    assert gathered.tolist() == list(range(9))
    return losses


def losses_on(way, fine_tune, task, folder):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]

    def body(rank, size, _):
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank))
        os.environ.update(WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
        if way == "named":
            dist.init_process_group("ringfold")
        elif way == "replaced":
            ringfold.replace("gloo")
        losses = fine_tune(*task, folder)
        if way != "gloo":
            assert ringfold.statistics().sent_bytes > 4 * task[0].num_parameters()
        (folder / f"{way}{rank}").write_text(json.dumps(losses))
        dist.destroy_process_group()

    run_ranks(2, body, backend=None)
    return json.loads((folder / f"{way}0").read_text())


@pytest.mark.parametrize(
    "fine_tune, way", sampled([(with_trainer, "named"), (with_accelerate, "replaced")], 2)
)
def test_fine_tuning_gives_the_losses_of_gloo(fine_tune, way, task, tmp_path):
    losses = losses_on(way, fine_tune, task, tmp_path)
    assert losses == losses_on("gloo", fine_tune, task, tmp_path)
    assert len(losses) >= 6 and losses[-1] < losses[0]
