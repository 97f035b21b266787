"""Tells whether a model keeps apart the documents that share a row."""

import inspect
import sys
from typing import Any

import transformers
from transformers.models.auto.modeling_auto import MODEL_FOR_MASKED_LM_MAPPING_NAMES

from .._errors import InputError

_ATTENTION_LAYERS = {"full_attention", "sliding_attention", "chunked_attention"}
_MASK_FUNCTIONS = {"create_causal_mask", "create_sliding_window_causal_mask"}  # they find documents from position_ids


def check_packing(model: Any) -> None:
    """Raises if the documents of a packed or padding-free batch would affect each other in a model.

    It looks at the architecture, and runs nothing. `flightsrv.hf.Trainer` calls it itself.
    """
    if reason := _why_not(model):
        raise InputError(
            f"{type(unwrapped(model)).__name__} cannot keep the documents of a row apart, since {reason}; "
            "leave out pack= and padding_free=, and to save filler use max_tokens="
        )


def unwrapped(model: Any) -> Any:
    """Returns the Transformers model inside a wrapper, such as PEFT's or DistributedDataParallel, or else the model."""
    return next((module for module in model.modules() if isinstance(module, transformers.PreTrainedModel)), model)


def _why_not(model: Any) -> str | None:
    model = unwrapped(model)
    is_transformers = isinstance(model, transformers.PreTrainedModel)
    classes = {kind for module in model.modules() for kind in type(module).__mro__}
    parameters = inspect.signature(model.forward).parameters
    if parameters.keys() & {"seq_idx", "cu_seq_lens_q"} and not type(model).__module__.startswith("transformers."):
        return None  # a user's own model, which asks for the documents' bounds
    if "position_ids" not in parameters:
        return "it takes no position_ids"
    if not is_transformers:
        return "it takes neither seq_idx nor cu_seq_lens_q"
    config = model.config.get_text_config()
    if others := set(getattr(config, "layer_types", None) or ()) - _ATTENTION_LAYERS:
        return f"it has layers of the type {min(others)}"
    if config.model_type in MODEL_FOR_MASKED_LM_MAPPING_NAMES or getattr(model.config, "is_encoder_decoder", False):
        return "it is built on an encoder"
    if not any(_MASK_FUNCTIONS & vars(sys.modules.get(kind.__module__, sys)).keys() for kind in classes):
        return "it does not make its attention mask from position_ids"
    return None
