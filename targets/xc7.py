"""AMD 7-series. Yosys checks that a project synthesises, and Vivado builds it."""

from collections.abc import Sequence

from amaranth.hdl import Module, Value

from .cells import Dsp, Products, registered
from .family import BRAM_18_KBIT, Family, Toolchain
from .pll import Band, Pll
from .resources import Resources


class InferredDsp(Dsp):
    """A plain product between registers, which synthesis moves into a DSP48E1."""

    def multiply(self, m: Module, activations: Sequence[Value], code: Value) -> Products:
        product = registered(m, activations[0]) * registered(m, code)
        return Products([registered(m, product)], latency=2)


XC7 = Family(
    name="xc7",
    dsp=InferredDsp(),
    bram_shapes=BRAM_18_KBIT,
    has_lut_ram=True,
    luts_per_flip_flop=0,
    lut_scale=1.02,
    routable_share=0.75,
    plls=(
        Pll(
            cell="PLLE2_BASE",
            input_mhz=Band(19, 450),
            multipliers=range(2, 65),
            vco_mhz=Band(800, 1600),
            dividers=range(1, 129),
            output_mhz=Band(6.25, 800),
        ),
    ),
    toolchain=Toolchain(
        tools=("yosys",),
        vendor_tool="Vivado",
        project_files=("top.xdc", "build.tcl"),
        bitstream="top.bit",
        cell_costs={
            **{f"LUT{inputs}": Resources(luts=1) for inputs in range(1, 7)},
            "DSP48E1": Resources(dsps=1),
            "RAMB18E1": Resources(brams=1),
            "RAMB36E1": Resources(brams=2),
        },
    ),
    has_hls_back_end=True,
)
