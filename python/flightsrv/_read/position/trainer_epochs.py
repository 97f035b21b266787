"""Turns a framework's numbers for its epochs into moves of the cursor."""

from .cursor import Cursor


class Numbering:
    """The numbers count from the reader's first epoch, or else from the place that the user or a state has chosen.

    They cannot be taken as they are: Accelerate starts from 0 again after a resume, and Lightning may skip one.
    """

    def __init__(self, cursor: Cursor) -> None:
        self._cursor, self._base = cursor, cursor.first.epoch  # the epoch that number 0 stands for
        self.latest: int | None = None
        self.saved: int | None = None  # the latest number when the loaded state was saved

    def follow(self, number: int, limit: int | None = None, ahead: int = 0) -> None:
        """Prepares the iteration that a framework is about to begin.

        Args:
            number: The framework's number for it.
            limit: If the framework stops each iteration early, the epochs that one reaches into.
            ahead: The batches that the framework takes before its trainer has used the earlier ones.
        """
        cursor, is_first, self.latest = self._cursor, self.latest is None, number
        is_endless, cursor.ahead = cursor.num_epochs is None, ahead
        if is_first and is_endless and (current := cursor.current) and current.is_open and current.count == 1:
            current.ahead = 1  # Lightning takes a batch from a loader that has no length before it gives the number
        epochs = number * (cursor.num_epochs or limit or 1)
        if not (cursor.is_chosen or (is_first and cursor.was_chosen)):
            cursor.go_to(max(self._base + epochs, cursor.origin.epoch) if is_endless else self._base + epochs)
            return
        is_later = self.saved is not None and number > self.saved
        if limit and is_later and cursor.origin == cursor.loaded and cursor.origin.step:
            cursor.load(cursor.start_after(cursor.origin))  # the state is from the end of a stopped iteration
        self._base = cursor.origin.first_epoch - epochs
