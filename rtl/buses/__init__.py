"""The outer ports of a core, with one module for each bus."""
