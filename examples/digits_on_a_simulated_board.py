"""Searches a small network for the digits, and classifies with it on an iCEBreaker simulated in Verilator."""

from evo_export import flow

model = flow.search("digits", "runs/example", budget="1m", max_mults=10_000)["ref2"]["model"]
print(flow.evaluate(model, "digits"))
print(flow.infer(model, "sim", board="icebreaker", data="digits"))
