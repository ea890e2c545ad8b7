// A simulation model of the ECP5's 18 x 18 multiplier, in the one mode that evo-export uses: operands from the
// fabric, input and output registers on CLK0, CE0 and RST0. It stops the simulation in any other mode.
// Leave this file out of synthesis.
module MULT18X18D #(
    parameter REG_INPUTA_CLK = "NONE",
    parameter REG_INPUTB_CLK = "NONE",
    parameter REG_OUTPUT_CLK = "NONE",
    parameter CLK0_DIV = "ENABLED"
) (
    input CLK0, CE0, RST0, SIGNEDA, SIGNEDB, SOURCEA, SOURCEB,
    input {% for bit in range(18) %}A{{ bit }}, {% endfor %}

    input {% for bit in range(18) %}B{{ bit }}, {% endfor %}

    output {% for bit in range(35) %}P{{ bit }}, {% endfor %}P35
);
{% macro bus(name, width) %}{{ '{' }}{% for bit in range(width - 1, 0, -1) %}{{ name }}{{ bit }}, {% endfor %}{{ name }}0}{% endmacro %}
  reg signed [18:0] a = 0, b = 0;
  reg signed [35:0] p = 0;
  assign {{ bus("P", 36) }} = p;

  initial
    if (REG_INPUTA_CLK != "CLK0" || REG_INPUTB_CLK != "CLK0" || REG_OUTPUT_CLK != "CLK0" || CLK0_DIV != "ENABLED")
      $fatal(1, "MULT18X18D: only registers on CLK0 are modelled");

  always @(posedge CLK0) begin
    if (SOURCEA || SOURCEB) $fatal(1, "MULT18X18D: the shift inputs are not modelled");
    if (RST0) begin
      a <= 0;
      b <= 0;
      p <= 0;
    end else if (CE0) begin
      a <= {SIGNEDA & A17, {{ bus("A", 18) }}};
      b <= {SIGNEDB & B17, {{ bus("B", 18) }}};
      p <= 36'(a) * 36'(b);
    end
  end
endmodule
