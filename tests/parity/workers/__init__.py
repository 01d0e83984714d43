"""The second half of `make parity`: workers on a real broker against `millrace run`."""
