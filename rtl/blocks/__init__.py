"""The circuits that a plan describes. Start at `pipeline`, which joins the stages, and then `mac_stage`.

A port named `i` or `o` is a stream with Amaranth's valid and ready handshake; a beat moves when both are high.
The glossary in `docs/architecture.md` has the words. Among them, a block is a group of output pixels, not a circuit.
"""
