"""A timing-driven placer for the ECP5, between nextpnr's packer and its router.

nextpnr's own placer leaves the wires of a full chip several times as long, which costs a third of the clock.
Read it in this order: `netlist` (what is placed), `timing` (which wires matter), `spreading` (roughly where) and
`annealing` (exactly where). This folder is copied into each ECP5 project, and imports nothing else of evo-export.
"""
