"""The parts of bench/beside-peers."""
