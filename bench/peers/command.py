"""Times one unmodified MPI program with the drop-in and with each peer, on this host.

example: bench/beside-peers --ranks 8 --sizes 8,1M --plot ratios.svg
"""

import argparse
import contextlib
import dataclasses
import json
import re
import sys
from collections.abc import Callable, Sequence
from pathlib import Path

from .contenders import API, BARE, DROP_IN, PEERS, Unavailable, build_own, prepare
from .job import Job
from .report import plot_of, rows_of, tables_of
from .rounds import Event, compete

_COLLECTIVES = (
    "all_reduce",
    "reduce_scatter",
    "all_gather",
    "broadcast",
    "all_to_all",
    "all_reduce_bf16",
)


def _sizes(text: str) -> list[int]:
    sizes = []
    for item in text.split(","):
        found = re.fullmatch(r"(\d+) *([KMG]?)(i?B)?", item.strip(), re.IGNORECASE)
        size = int(found[1]) << 10 * " KMG".index(found[2].upper() or " ") if found else 0
        if not 0 < size <= 2 << 30 or size % 4 != 0:
            raise argparse.ArgumentTypeError(f'"{item}" is not a multiple of 4 up to 2G')
        sizes.append(size)
    return list(dict.fromkeys(sizes))


def _some_of(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def key(name: str) -> str:
        return re.sub(r"[ _-]", "", name).lower()

    def parse(text: str) -> list[str]:
        known = {key(choice): choice for choice in choices}
        for item in text.split(","):
            if key(item) not in known:
                raise argparse.ArgumentTypeError(f'"{item}" is none of {", ".join(choices)}')
        return list(dict.fromkeys(known[key(item)] for item in text.split(",")))

    return parse


def _positive(text: str) -> int:
    if not text.isdecimal() or int(text) == 0:
        raise argparse.ArgumentTypeError(f'"{text}" is not a positive whole number')
    return int(text)


def _output(text: str) -> Path:
    if not Path(text).parent.is_dir():
        raise argparse.ArgumentTypeError(f"there is no folder {Path(text).parent}")
    return Path(text)


def _parse() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    add = parser.add_argument
    add("--ranks", type=_positive, default=2, help="default: 2")
    add("--rounds", type=_positive, default=30, help="default: 30")
    add("--sizes", type=_sizes, help="of the whole buffer; default: 8 to 25M, or 256M on 2 ranks")
    add(
        "--collectives",
        type=_some_of(_COLLECTIVES),
        default="all_reduce",
        help=f"some of {', '.join(_COLLECTIVES)}; default: the first",
    )
    add("--peers", type=_some_of(PEERS), default=PEERS, help=f"some of {', '.join(PEERS)}")
    add("--json", type=_output, metavar="FILE", help="write the rows there")
    add("--plot", type=_output, metavar="FILE.svg", help="draw the ratios there")
    add("--no-build", action="store_true", help="take build/ as it is")
    options = parser.parse_args()
    if options.ranks < 2:
        parser.error("--ranks must be 2 or more")
    if options.sizes is None:
        options.sizes = _sizes("8,1K,16K,256K,1M,4M,25M" + (",256M" if options.ranks == 2 else ""))
    return options


def _compare(options: argparse.Namespace) -> int:
    if not options.no_build:
        build_own()
    events = [Event(name, size) for name in options.collectives for size in options.sizes]
    with contextlib.ExitStack() as stack:
        jobs = []
        for name in (DROP_IN, API, BARE, *options.peers):
            try:
                jobs.append(Job(prepare(name, options.ranks), options.ranks))
            except Unavailable as reason:
                raise Unavailable(f"{name} cannot take part: {reason}") from None
            stack.callback(jobs[-1].close)
        compete(jobs, events, options.rounds)
        complaints = [complaint for job in jobs if (complaint := job.finish())]
    for event in events:
        for name, count in event.wrong.items():
            complaints.append(f"{name}: {count} wrong in {event.collective} of {event.size} bytes")

    rows = rows_of(events)
    print(f"# {options.ranks} ranks, medians over turns, in us; the ratio is best peer / ringfold")
    for job in jobs:
        print(f"# {job.name}: {job.version}")
    print(tables_of(rows, [job.name for job in jobs]))
    if options.json:
        result = {"ranks": options.ranks, "rows": [dataclasses.asdict(row) for row in rows]}
        options.json.write_text(json.dumps(result, indent=1) + "\n")
    if options.plot and any(row.best_peer for row in rows):
        options.plot.write_text(plot_of(rows, options.ranks))
    for complaint in complaints:
        print(f"beside-peers: {complaint}", file=sys.stderr)
    return 1 if complaints else 0


def main() -> int:
    try:
        return _compare(_parse())
    except Unavailable as reason:
        print(f"beside-peers: {reason}", file=sys.stderr)
        return 1
