"""From turns to tables and a plot."""

import statistics
import subprocess
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from .contenders import BUILD, DROP_IN, PEERS
from .rounds import Event

_FEWEST_TURNS = 3
# Beyond this the ratio swings with the state of the cores, and is better read alone.
_LARGEST_IN_MEAN = 25 << 20

STEADY = "a core for each rank"
NEAR = "cores near"
FAR = "cores far apart"
CROWDED = "more ranks than cores"


@dataclass(frozen=True)
class Row:
    """The medians of an event's turns in one state of the machine."""

    state: str
    collective: str
    size: int
    microseconds: dict[str, float]
    # Of the drop-in, or else of whichever has most.
    turns: int
    flag_microseconds: float
    best_peer: str | None
    ratio: float | None


def _states_by_flag(events: Sequence[Event]) -> Callable[[int], str]:
    """A hypervisor may move cores between sharing a cache and not, which doubles a flag's time."""
    times = sorted(
        turn.flag_nanoseconds[0]
        for event in events
        for turns in event.turns.values()
        for turn in turns
    )
    low, high = times[len(times) // 10], times[len(times) * 9 // 10]
    if high < 2 * low or high == 0:
        return lambda time: STEADY if time else CROWDED
    return lambda time: NEAR if time * time < low * high else FAR


def _row_of(event: Event, state: str, state_of: Callable[[int], str]) -> Row | None:
    turns = {
        name: [turn for turn in all_turns if set(map(state_of, turn.flag_nanoseconds)) == {state}]
        for name, all_turns in event.turns.items()
    }
    # A ratio that left out a peer who might be the best would flatter.
    if any(len(turns[name]) < min(_FEWEST_TURNS, len(event.turns[name])) for name in event.paces):
        return None
    medians = {
        name: statistics.median(turn.microseconds for turn in some)
        for name, some in turns.items()
        if some
    }
    if not medians:
        return None
    best = min((name for name in medians if name in PEERS), key=medians.__getitem__, default=None)
    flags = [turn.flag_nanoseconds[0] for some in turns.values() for turn in some]
    return Row(
        state,
        event.collective,
        event.size,
        medians,
        len(turns.get(DROP_IN) or max(turns.values(), key=len)),
        statistics.median(flags) / 1000,
        best,
        medians[best] / medians[DROP_IN] if best and DROP_IN in medians else None,
    )


def rows_of(events: Sequence[Event]) -> list[Row]:
    state_of = _states_by_flag(events)
    states = (STEADY, NEAR, FAR, CROWDED)
    rows = (_row_of(event, state, state_of) for state in states for event in events)
    return [row for row in rows if row is not None]


def _size_text(size: int) -> str:
    for unit, shift in (("GiB", 30), ("MiB", 20), ("KiB", 10)):
        if size % (1 << shift) == 0:
            return f"{size >> shift} {unit}"
    return f"{size} B"


def _time_text(microseconds: float | None) -> str:
    if microseconds is None:
        return "-"
    return f"{microseconds:#.3g}" if microseconds < 99.95 else f"{microseconds:.0f}"


def tables_of(rows: Sequence[Row], names: Sequence[str]) -> str:
    lines = []
    for state in dict.fromkeys(row.state for row in rows):
        in_state = [row for row in rows if row.state == state]
        flag = statistics.median(row.flag_microseconds for row in in_state)
        lines += ["", f"# {state}" + (f": a flag exchange takes {flag:.3f} us" if flag else "")]
        cells = [["", "size", *names, "turns", "best peer", "ratio"]]
        for row in in_state:
            times = [_time_text(row.microseconds.get(name)) for name in names]
            verdict = [row.best_peer or "-", f"{row.ratio:.2f}" if row.ratio else "-"]
            cells.append([row.collective, _size_text(row.size), *times, str(row.turns), *verdict])
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines += ["  ".join(map(str.rjust, line, widths)) for line in cells]
        for collective in dict.fromkeys(row.collective for row in in_state):
            ratios = [
                row.ratio
                for row in in_state
                if row.collective == collective and row.ratio and row.size <= _LARGEST_IN_MEAN
            ]
            if len(ratios) > 1:
                mean = statistics.geometric_mean(ratios)
                limit = _size_text(_LARGEST_IN_MEAN)
                lines.append(f"# {collective}: the geometric mean up to {limit} is {mean:.2f}")
    return "\n".join(lines)


def plot_of(rows: Sequence[Row], ranks: int) -> str:
    """SVG: each library's speed over the best peer's. Those far behind would squash the rest."""
    points = []
    for row in rows:
        for name, time in row.microseconds.items():
            if row.best_peer and name in (DROP_IN, *PEERS):
                speed = row.microseconds[row.best_peer] / time
                if speed >= 1 / 8:
                    points.append(f"{row.collective}, {row.state}\t{name}\t{row.size}\t{speed}\n")
    title = f"Speed over the best peer's, on {ranks} ranks"
    command = [str(BUILD / "bin/draw_charts"), title, "bytes"]
    return subprocess.run(
        command, input="".join(points), stdout=subprocess.PIPE, text=True, check=True
    ).stdout
