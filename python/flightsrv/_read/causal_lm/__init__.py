"""Implements batch_format="causal_lm": the arguments of a language model that predicts each token from those before."""

from .batches import IGNORED_LABEL, CausalLM, attention_arguments
from .columns import LOSS_MASKS, sequences_of, with_token_columns
