"""Finds a Trainer's checkpoints, and reads their state."""

import json
import os
import re
from pathlib import Path
from typing import Any

from transformers.trainer import TRAINER_STATE_NAME


def last_checkpoint(folder: str | os.PathLike[str]) -> str | None:
    """Returns the latest whole checkpoint in a Trainer's `output_dir`, or None if it has none or does not exist.

    Transformers' `get_last_checkpoint` also returns one that a killed run left half written. Resuming from that
    fails, or trains its weights on the data again from the first step.
    """
    matches = (re.fullmatch(r"checkpoint-(\d+)", path.name) for path in Path(folder).glob("checkpoint-*"))
    by_step = {int(match[1]): os.path.join(folder, match[0]) for match in matches if match}
    return next((by_step[step] for step in sorted(by_step, reverse=True) if read_state(by_step[step])), None)


def read_state(checkpoint: str | os.PathLike[str]) -> dict[str, Any] | None:
    """Returns None if the checkpoint is not whole. The Trainer writes this file last."""
    try:
        state: dict[str, Any] = json.loads(Path(checkpoint, TRAINER_STATE_NAME).read_text(encoding="utf-8"))
    except (FileNotFoundError, NotADirectoryError, json.JSONDecodeError):
        return None
    return state
