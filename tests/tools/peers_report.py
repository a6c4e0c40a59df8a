"""The mean that bench/beside-peers prints is the one that the manual quotes."""

from peers.report import NEAR, Row, tables_of

rows = [
    Row(NEAR, "all_reduce", size, {}, turns=3, flag_microseconds=0.1, best_peer="x", ratio=ratio)
    for size, ratio in {8: 1, 25 << 20: 4, 256 << 20: 100}.items()
]
last = tables_of(rows, []).splitlines()[-1]
assert last == "# all_reduce: the geometric mean up to 25 MiB is 2.00", last
