"""What narrower weights cost in accuracy, and save in memory."""

from evo_export import flow

trained = flow.train("digits", "runs/example/lenet.pt", epochs=5)["model"]
for bits in ("C8F4", "C4F2", "C2F1"):
    made = flow.quant(trained, "digits", f"runs/example/{bits}.pt", bits=bits)
    print(f"{bits}: {made['validation_accuracy']:.1%} with {made['weight_bits'] // 8:,} bytes of weights")
