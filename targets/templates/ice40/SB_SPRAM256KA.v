// A simulation model of the iCE40 UltraPlus's single-port RAM, awake and written in whole words, as evo-export
// uses it. It stops the simulation in any other mode. Leave this file out of synthesis.
module SB_SPRAM256KA (
    input CLOCK, CHIPSELECT, WREN, STANDBY, SLEEP, POWEROFF,
    input [13:0] ADDRESS,
    input [15:0] DATAIN,
    input [3:0] MASKWREN,
    output reg [15:0] DATAOUT
);
  reg [15:0] words[16384];

  // The real one starts with no particular contents.
  initial for (int row = 0; row < 16384; row++) words[row] = 16'(row * 40503);

  always @(posedge CLOCK) begin
    if (STANDBY || SLEEP || !POWEROFF || MASKWREN != 4'hf) $fatal(1, "SB_SPRAM256KA: this mode is not modelled");
    if (CHIPSELECT && WREN) words[ADDRESS] <= DATAIN;
    if (CHIPSELECT) DATAOUT <= WREN ? ~DATAOUT : words[ADDRESS];
  end
endmodule
