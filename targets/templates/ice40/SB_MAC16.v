// A simulation model of the iCE40 UltraPlus DSP, in the one mode that evo-export uses: two 8 x 8 multipliers
// with input and product registers. It stops the simulation in any other mode.
// Leave this file out of synthesis.
module SB_MAC16 #(
    parameter [0:0] MODE_8x8 = 0, A_SIGNED = 0, B_SIGNED = 0, A_REG = 0, B_REG = 0,
    parameter [0:0] TOP_8x8_MULT_REG = 0, BOT_8x8_MULT_REG = 0,
    parameter [1:0] TOPOUTPUT_SELECT = 0, BOTOUTPUT_SELECT = 0
) (
    input CLK, CE, AHOLD, BHOLD, IRSTTOP, IRSTBOT,
    input [15:0] A, B,
    output reg [31:0] O = 0
);
  reg [15:0] a = 0, b = 0;

  function [15:0] product(input [7:0] left, input [7:0] right);
    product = 16'($signed({A_SIGNED & left[7], left})) * 16'($signed({B_SIGNED & right[7], right}));
  endfunction

  initial
    if (!(MODE_8x8 && A_REG && B_REG && TOP_8x8_MULT_REG && BOT_8x8_MULT_REG)
        || TOPOUTPUT_SELECT != 2 || BOTOUTPUT_SELECT != 2)
      $fatal(1, "SB_MAC16: only two registered 8 x 8 products are modelled");

  always @(posedge CLK) begin
    if (IRSTTOP || IRSTBOT) $fatal(1, "SB_MAC16: the resets are not modelled");
    if (CE) begin
      if (!AHOLD) a <= A;
      if (!BHOLD) b <= B;
      O <= {product(a[15:8], b[15:8]), product(a[7:0], b[7:0])};
    end
  end
endmodule
