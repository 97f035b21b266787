"""Runs the recipes of docs/language-models.md, and records what they do.

Under torchrun it takes a script, a folder for its records, and perhaps the name of a file. It is killed when the
script is about to write that file.
"""

import json
import os
import runpy
import signal
import sys
from pathlib import Path

import torch
import transformers


def fine_tune(text, folder):
    """Returns the recipe's losses, and which chats it held out."""
    from torch_program import barrier, new_accelerator

    os.chdir(folder)
    new_accelerator()
    exec(text, names := {})
    barrier()
    history = {key: value for entry in names["trainer"].state.log_history for key, value in entry.items()}
    held_out = [row["id"] for row in names["chats"].split([0.9, 0.1])[1]] if "chats" in names else []
    return history, held_out


def observe(script, folder, fatal=None):
    def record(kind, value):
        with Path(folder, f"{os.environ['RANK']}.jsonl").open("a") as file:
            print(json.dumps([kind, value]), file=file)

    def on_event(event, arguments):
        if event == "subprocess.Popen" and arguments[0] == sys.executable:
            record("worker", None)
        elif event == "open" and fatal and str(arguments[0]).endswith(fatal):
            os.kill(os.getpid(), signal.SIGKILL)

    def on_forward(module, args, inputs, output):
        if isinstance(module, transformers.GPT2LMHeadModel):
            record("batch", {name: inputs[name].tolist() for name in ("input_ids", "labels", "position_ids")})

    sys.addaudithook(on_event)
    torch.nn.modules.module.register_module_forward_hook(on_forward, with_kwargs=True)
    names = runpy.run_path(script, run_name="__main__")
    weights = sum(float(weight.detach().double().sum()) for weight in names["model"].parameters())
    record("end", {"cached": names["tokens"].cached, "step": names["trainer"].state.global_step, "weights": weights})


if __name__ == "__main__":
    observe(*sys.argv[1:])
