// Yosys puts these in place of the PLL, so that the synthesised netlist can be simulated.
{% for kind, input in (("PAD", "PACKAGEPIN"), ("CORE", "REFERENCECLK")) %}
module SB_PLL40_{{ kind }} (input {{ input }}, RESETB, BYPASS, output PLLOUTGLOBAL, LOCK);
  parameter FEEDBACK_PATH = "", DIVR = 0, DIVF = 0, DIVQ = 0, FILTER_RANGE = 0;
  assign {PLLOUTGLOBAL, LOCK} = { {{ input }}, 1'b1 };
endmodule
{% endfor %}
