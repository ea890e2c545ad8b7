"""Searches a small network for the digits, and classifies with it on an iCEBreaker simulated in Verilator."""

from evo_export import flow

model = flow.search("digits", "runs/example", evaluations=8, max_mults=6000, board="icebreaker")["ref2"]["model"]
print(flow.evaluate(model, "digits"))
print(flow.infer(model, "sim", board="icebreaker", data="digits"))
