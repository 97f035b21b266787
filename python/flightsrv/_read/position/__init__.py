"""Tracks a reader's position in its epochs, and saves and restores it. Start with cursor.py."""

from .cursor import MAX_PEEK, Cursor, LastStep, Position, Step, Steps, TrainerEpochs
from .iteration import Iteration
from .shared_value import SharedFile, SharedValue, trainer_of_worker
from .workers import SharedCursor, WorkerRound
