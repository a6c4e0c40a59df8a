"""Times the contenders in turn, round after round."""

import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, field

from .contenders import PEERS
from .job import Job, Sample

# Reading the clock costs as much as a tiny call, so calls up to this size are timed in batches.
_LARGEST_BATCHED = 16 << 10
_BATCH_MICROSECONDS = 100
# Ranks that take turns on a core leave a barrier far apart, which is none of the calls' time.
_FEWEST_IN_BATCH = 32
_TURN_MICROSECONDS = 4000
# Beyond this no cache holds the buffers, so a turn needs no batch to warm it.
_LARGEST_WARMED = 64 << 20

# A peer that is so much slower than another runs only the first rounds.
_OUTCLASSED = 4
_ROUNDS_FOR_ALL = 3


@dataclass(frozen=True)
class Turn:
    microseconds: float
    flag_nanoseconds: tuple[int, int]


@dataclass
class Event:
    """One collective at one size."""

    collective: str
    size: int
    turns: dict[str, list[Turn]] = field(default_factory=dict)
    wrong: dict[str, int] = field(default_factory=dict)
    # For each contender that is still in: the quickest call so far.
    paces: dict[str, float] = field(default_factory=dict)

    def warm_up(self, job: Job) -> None:
        if (sample := self._time(job, calls=1, batches=3)) is not None:
            self.paces[job.name] = min(sample.microseconds)

    def take_turn(self, job: Job) -> None:
        if (pace := self.paces.get(job.name)) is None:
            return
        calls = 1
        if self.size <= _LARGEST_BATCHED:
            calls = max(int(_BATCH_MICROSECONDS / pace), _FEWEST_IN_BATCH)
        batches = max(round(_TURN_MICROSECONDS / pace / calls), 1)
        spare = 1 if self.size <= _LARGEST_WARMED else 0
        if (sample := self._time(job, calls, spare + batches)) is not None:
            mean = statistics.mean(sample.microseconds[spare:])
            self.turns.setdefault(job.name, []).append(Turn(mean, sample.flag_nanoseconds))
            self.paces[job.name] = min(pace, mean)

    def retire_outclassed(self) -> None:
        slowest = {
            name: max(turn.microseconds for turn in turns)
            for name, turns in self.turns.items()
            if name in PEERS
        }
        for name in slowest.keys() & self.paces.keys():
            if self.paces[name] > _OUTCLASSED * min(slowest.values()):
                del self.paces[name]

    def _time(self, job: Job, calls: int, batches: int) -> Sample | None:
        sample = job.time(self.collective, self.size, calls, batches)
        if sample is not None and sample.wrong != 0:
            self.wrong[job.name] = self.wrong.get(job.name, 0) + sample.wrong
        return sample


def compete(jobs: Sequence[Job], events: Sequence[Event], rounds: int) -> None:
    for event in events:
        for job in jobs:
            event.warm_up(job)
    # Each round goes through all events, so that each event meets all the machine's moods.
    for number in range(rounds):
        if sys.stderr.isatty():
            print(f"\rround {number + 1} of {rounds}", end="", file=sys.stderr)
        first = number % len(jobs)
        for event in events:
            for job in [*jobs[first:], *jobs[:first]]:
                event.take_turn(job)
            if number + 1 == _ROUNDS_FOR_ALL:
                event.retire_outclassed()
    if sys.stderr.isatty():
        print("\r\033[K", end="", file=sys.stderr)
