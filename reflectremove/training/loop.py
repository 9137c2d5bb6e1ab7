"""The training loop, for any `nn.Module`, on one process or many."""

import os
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import torch
from rich.console import Console
from rich.progress import MofNCompleteColumn, Progress, TextColumn
from torch import Tensor, nn
from torch.utils.data import DataLoader

from .._utils.devices import computing_in, pick_device, pick_precision
from ..data.pairs import Folder, as_paths
from ..errors import needs_extra
from ..losses.adversarial import adversarial_loss
from ..models.gfrrn.network import GFRRN
from ..models.wrapped import first_output
from .blocks import tuned_blocks
from .gate import refit_gate
from .recipe import Recipe
from .run_folder import RunFolder
from .state import TrainingState
from .tasks import TrainingData, check_task, declare_training, load_data, objective

with needs_extra("train"):
    from accelerate import Accelerator, DistributedDataParallelKwargs

_MOST_BAD_STEPS = 10


def train(
    model: nn.Module,
    output: Folder,
    recipe: Recipe,
    *,
    pairs: Folder | Iterable[Folder] = (),
    photos: Folder | Iterable[Folder] = (),
    validation: Folder | Iterable[Folder] = (),
    loss: Callable[..., Tensor] | None = None,
    device: str | torch.device = "auto",
    origin: str | None = None,
) -> nn.Module:
    """Train `model` in place, and return a copy that holds its averaged weights.

    If `output` holds an unfinished run, it goes on from there.

    Args:
        pairs: folders of real pairs.
        photos: folders of clean photos, to synthesise examples from.
        validation: folders to score each save on, in place of held-out scenes.
        loss: `loss(outputs, *sample)`, in place of the recipe's.
        device: with several processes, each takes its own device of this kind.
        origin: names the starting weights; a run that another name began is not resumed.
    """
    check_task(model, recipe)
    loss, target = loss or objective(recipe), pick_device(device)
    data = load_data(recipe, *map(as_paths, (pairs, photos, validation)))
    declare_training(model, recipe, dual_pixel=len(data.samples[0][0]) == 6)
    # Processes on CPUs cooperate only with `cpu`. Some networks have unused parameters.
    accelerator = Accelerator(
        device_placement=False,
        cpu=target.type == "cpu" and (pick_device().type == "cpu" or "RANK" in os.environ),
        kwargs_handlers=[DistributedDataParallelKwargs(find_unused_parameters=True)],
    )
    target = accelerator.device if accelerator.num_processes > 1 else target
    state = TrainingState(model.to(target), recipe, data, origin)
    folder = RunFolder(Path(output), state, data.held_out, writes=accelerator.is_main_process)
    if folder.state_file.exists():
        state.load(folder.state_file)
    if (accelerator.gather(torch.tensor([state.step]).to(accelerator.device)) != state.step).any():
        raise ValueError(f"every machine must see the same {output}: put it on shared storage")
    with folder, tuned_blocks(model.train(), recipe):
        prepared = accelerator.prepare(model)
        try:
            _run(accelerator, prepared, loss, data, state, folder)
        finally:  # with mixed precision, `prepare` patched the caller's model
            accelerator.unwrap_model(prepared, keep_fp32_wrapper=False)
    accelerator.wait_for_everyone()
    return state.average


def _batches(
    accelerator: Accelerator, data: TrainingData, state: TrainingState
) -> Iterable[Sequence[Tensor]]:
    """This process's batches from `state.step` on."""
    size, processes = state.recipe.batch_size * state.recipe.accumulate, accelerator.num_processes
    starts = (
        (step * processes + accelerator.process_index) * size
        for step in range(state.step, state.recipe.steps)
    )
    return DataLoader(
        data.samples,
        batch_sampler=(list(range(start, start + size)) for start in starts),
        num_workers=state.recipe.workers,
        pin_memory=state.parameters[0].is_cuda,
    )


def _run(
    accelerator: Accelerator,
    model: nn.Module,
    loss: Callable[..., Tensor],
    data: TrainingData,
    state: TrainingState,
    folder: RunFolder,
) -> None:
    recipe, device = state.recipe, state.parameters[0].device
    dtype = pick_precision(device, recipe.precision)
    update = state.updater(accelerator)
    if recipe.compile:
        loss = torch.compile(loss, dynamic=False)
    columns = (
        *Progress.get_default_columns(),
        MofNCompleteColumn(),
        TextColumn("{task.fields[loss]}"),
    )
    console = Console(stderr=True, quiet=not accelerator.is_main_process)
    with Progress(*columns, console=console) as progress:
        bar = progress.add_task("Training", total=recipe.steps, completed=state.step, loss="")
        bad_steps, started = 0, time.perf_counter()
        for batch in _batches(accelerator, data, state):
            # Seeding each step makes dropout the same whether or not the run was interrupted.
            torch.manual_seed(hash((recipe.seed, state.step, accelerator.process_index)) % 2**63)
            sample = [tensor.to(device, non_blocking=True) for tensor in batch]
            value = torch.zeros((), device=device)
            for part in zip(*(tensor.split(recipe.batch_size) for tensor in sample), strict=True):
                with computing_in(dtype, device):
                    outputs = model(part[0])
                    share = loss(outputs, *part)
                    if state.discriminator is not None:
                        share = share + recipe.adversarial_weight * adversarial_loss(
                            state.discriminator, first_output(outputs), part[1]
                        )
                share = share / recipe.accumulate
                accelerator.backward(share)
                value += share.detach()
            bad_steps = 0 if update() else bad_steps + 1
            saving = state.step % recipe.save_every == 0 or state.step == recipe.steps
            if bad_steps >= min(_MOST_BAD_STEPS, recipe.steps) or (
                saving and not state.is_finite()
            ):
                raise FloatingPointError(
                    f"the loss is not finite at step {state.step}, so nothing more was saved; "
                    "try a lower learning_rate"
                )
            folder.log_step(value.item(), time.perf_counter() - started)
            progress.update(bar, completed=state.step, loss=f"loss {value.item():.4f}")
            worth_saving = saving and (not bad_steps or state.step == recipe.steps)
            if worth_saving:
                refit_gate(state.average, recipe, data.samples, state.step)
                if isinstance(state.model, GFRRN) and state.model.gate is not None:
                    state.model.gate.load_state_dict(state.average.gate.state_dict())
                if summary := folder.save(sample):
                    console.print(summary, markup=False, highlight=False)
            started = time.perf_counter()
