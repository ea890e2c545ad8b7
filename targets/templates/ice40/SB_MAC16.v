// A simulation model of the iCE40 UltraPlus DSP, in the two modes that evo-export uses: two 8 x 8 multipliers,
// or one of 16 x 16, each with all of its registers on. It stops the simulation in any other mode.
// Leave this file out of synthesis.
module SB_MAC16 #(
    parameter [0:0] MODE_8x8 = 0, A_SIGNED = 0, B_SIGNED = 0, A_REG = 0, B_REG = 0,
    parameter [0:0] TOP_8x8_MULT_REG = 0, BOT_8x8_MULT_REG = 0, PIPELINE_16x16_MULT_REG1 = 0, PIPELINE_16x16_MULT_REG2 = 0,
    parameter [1:0] TOPOUTPUT_SELECT = 0, BOTOUTPUT_SELECT = 0
) (
    input CLK, CE, AHOLD, BHOLD, IRSTTOP, IRSTBOT,
    input [15:0] A, B,
    output reg [31:0] O = 0
);
  localparam [1:0] SELECT = MODE_8x8 ? 2 : 3;
  reg [15:0] a = 0, b = 0;
  reg [31:0] whole = 0;

  function [15:0] product(input [7:0] left, input [7:0] right);
    product = 16'($signed({A_SIGNED & left[7], left})) * 16'($signed({B_SIGNED & right[7], right}));
  endfunction

  initial
    if (!(A_REG && B_REG && TOP_8x8_MULT_REG && BOT_8x8_MULT_REG)
        || !(MODE_8x8 || PIPELINE_16x16_MULT_REG1 && PIPELINE_16x16_MULT_REG2)
        || TOPOUTPUT_SELECT != SELECT || BOTOUTPUT_SELECT != SELECT)
      $fatal(1, "SB_MAC16: only registered products are modelled");

  always @(posedge CLK) begin
    if (IRSTTOP || IRSTBOT) $fatal(1, "SB_MAC16: the resets are not modelled");
    if (CE) begin
      if (!AHOLD) a <= A;
      if (!BHOLD) b <= B;
      whole <= 32'($signed({A_SIGNED & a[15], a})) * 32'($signed({B_SIGNED & b[15], b}));
      O <= MODE_8x8 ? {product(a[15:8], b[15:8]), product(a[7:0], b[7:0])} : whole;
    end
  end
endmodule
