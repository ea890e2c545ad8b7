// A simulation model of the ECP5's block RAM in the one mode that evo-export uses:
// port A writes whole words, port B reads them through its output register, and both have one width.
// Leave this file out of synthesis.
{% set buses = {"ADA": 14, "ADB": 14, "DIA": 18, "DIB": 18, "DOA": 18, "DOB": 18} %}
{% macro pins(bus) %}{% for bit in range(buses[bus]) | reverse %}{{ bus }}{{ bit }}{{ ", " if bit }}{% endfor %}{% endmacro %}
{% macro rows() %}{% for row in range(64) | reverse %}INITVAL_{{ "%02X" % row }}{{ caller() }}{{ ", " if row }}{% endfor %}{% endmacro %}
/* verilator lint_save */
/* verilator lint_off WIDTH */
module DP16KD #(
    parameter DATA_WIDTH_A = 18, DATA_WIDTH_B = 18, REGMODE_A = "NOREG", REGMODE_B = "NOREG", GSR = "ENABLED",
    parameter [319:0] {% call rows() %} = 0{% endcall %}

) (
    input CLKA, CEA, OCEA, RSTA, WEA, CSA0, CSA1, CSA2, CLKB, CEB, OCEB, RSTB, WEB, CSB0, CSB1, CSB2,
{% for bus in buses %}
    {{ "output" if bus.startswith("DO") else "input" }} {{ pins(bus) }}{{ "," if not loop.last }}
{% endfor %}
);
  localparam WIDTH = DATA_WIDTH_B, PER_BYTE = WIDTH < 9 ? 8 : 9, DEPTH = 2048 * PER_BYTE / WIDTH, UNUSED = 14 - $clog2(DEPTH);
  localparam [20479:0] INITIAL = { {% call rows() %}{% endcall %} };

  reg [WIDTH-1:0] words[0:DEPTH-1];
  reg [35:0] latched, registered;
  integer n;
  initial begin
    if (DATA_WIDTH_A != WIDTH || REGMODE_A != "OUTREG" || REGMODE_B != "OUTREG") $fatal(1, "DP16KD: not a modelled mode");
    for (n = 0; n < DEPTH * WIDTH; n = n + 1)
      words[n/WIDTH][n%WIDTH] = INITIAL[n/PER_BYTE/2*20+n/PER_BYTE%2*9+n%PER_BYTE];
  end

  wire [13:0] write_address = { {{ pins("ADA") }} }, read_address = { {{ pins("ADB") }} };
  wire bytes_enabled = WIDTH < 18 || &write_address[WIDTH == 36 ? 3 : 1:0];
  always @(posedge CLKA)
    if (CEA && WEA && bytes_enabled && !{CSA0, CSA1, CSA2}) words[write_address>>UNUSED] <= { {{ pins("DIB") }}, {{ pins("DIA") }} };
  always @(posedge CLKB) begin
    if (CEB && !{CSB0, CSB1, CSB2}) latched <= words[read_address>>UNUSED];
    if (OCEB) registered <= latched;
  end
  assign { {{ pins("DOB") }}, {{ pins("DOA") }} } = WIDTH == 36 ? registered : registered << 18;
endmodule
/* verilator lint_restore */
