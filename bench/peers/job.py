"""A contender's running ranks, which sleep until they are told to time something."""

import os
import re
import socket
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from .contenders import CORES, DROP_IN, Contender, Unavailable

_START_SECONDS = 60
_ROUND_SECONDS = 600


@dataclass(frozen=True)
class Sample:
    """One contender's turn in one round."""

    # For each call, in each batch: from the first rank's start to the last one's end.
    microseconds: list[float]
    wrong: int
    # Just before and after it; 0 where ranks outnumber cores.
    flag_nanoseconds: tuple[int, int]


class Job:
    def __init__(self, contender: Contender, ranks: int) -> None:
        self.name = contender.name
        self._folder = tempfile.TemporaryDirectory(prefix="ringfold-peers-")
        self._log = Path(self._folder.name) / "log"
        self._ranks: list[socket.socket] = []
        variables = [f"{name}={value}" for name, value in contender.variables.items()]
        arguments = [str(contender.program), self._folder.name, str(CORES)]
        with socket.socket(socket.AF_UNIX) as door, self._log.open("w") as log:
            door.bind(f"{self._folder.name}/orders")
            door.listen(ranks)
            self._launcher = subprocess.Popen(
                [*contender.launcher, "env", *variables, *arguments],
                env=contender.launcher_variables | dict(os.environ),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
            self._admit(door, ranks)
        self.version = " ".join(self._answers()[0])

    def _admit(self, door: socket.socket, ranks: int) -> None:
        door.settimeout(1)
        for _ in range(_START_SECONDS + ranks):
            if len(self._ranks) == ranks or self._launcher.poll() is not None:
                break
            try:
                self._ranks.append(door.accept()[0])
            except TimeoutError:
                continue
            self._ranks[-1].settimeout(_ROUND_SECONDS)
        if len(self._ranks) < ranks:
            raise Unavailable(f"its ranks did not start:\n{self.close()}")

    def _answers(self) -> list[list[str]]:
        answers = []
        for rank in self._ranks:
            with rank.makefile() as lines:
                answers.append(lines.readline().split())
            if not answers[-1]:
                raise Unavailable(f"a rank of {self.name} ended:\n{self.close()}")
        return answers

    def time(self, collective: str, size: int, calls: int, batches: int) -> Sample | None:
        """None if the library has no such collective."""
        for rank in self._ranks:
            rank.sendall(f"{collective} {size} {calls} {batches}\n".encode())
        answers = self._answers()
        if answers[0] == ["none"]:
            return None
        wrong, before, after, *times = zip(*(map(int, one) for one in answers), strict=True)
        spans = zip(times[::2], times[1::2], strict=True)
        return Sample(
            [(max(ends) - min(starts)) / 1000 / calls for starts, ends in spans],
            sum(wrong),
            (before[0], after[0]),
        )

    def finish(self) -> str | None:
        """Ends the ranks. Complains if the drop-in left any timed call to MPI."""
        printed = self.close()
        if self.name != DROP_IN:
            return None
        passed = re.findall(r"drop-in: MPI_\w+ taken=\d+ passed=(\d+)", printed)
        if passed and not any(map(int, passed)):
            return None
        return f"the drop-in did not take every call:\n{printed}"

    def close(self) -> str:
        """Ends the ranks, and returns what they printed."""
        if not self._log.exists():
            return ""
        for rank in self._ranks:
            rank.close()
        try:
            self._launcher.wait(10)
        except subprocess.TimeoutExpired:
            self._launcher.terminate()
            self._launcher.wait()
        printed = self._log.read_text(errors="replace")
        self._folder.cleanup()
        return printed
