from collections.abc import Sequence

class Order:
    def __init__(
        self,
        examples: int,
        batch: int,
        seed: int,
        shuffle: bool,
        remainder: int,
        groups: Sequence[int],
        /,
    ) -> None: ...
    def fingerprint(self) -> int: ...
    def batches(self, epoch: int, /) -> int: ...
    def share(self, epoch: int, batch: int, part: int, parts: int, /) -> tuple[list[int], int, int]:
        """The examples, and how many the whole batch padded and dropped."""
