"""The wires between a host and a board, with one module for each."""
