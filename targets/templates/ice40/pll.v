// {{ "%g" % pll.input_mhz }} MHz x {{ pll.multiply }} / {{ pll.divide }} = {{ "%g" % pll.mhz }} MHz
module pll (input oscillator, output clock, output locked);
  {{ pll.kind.cell }}_{{ "PAD" if board.clock_on_pll_pad else "CORE" }} #(
      .FEEDBACK_PATH("SIMPLE"), .DIVR(4'd0), .DIVF(7'd{{ pll.multiply - 1 }}), .DIVQ(3'd{{ pll.divide.bit_length() - 1 }}),
      .FILTER_RANGE(3'd{{ 1 + [17, 26, 44, 66, 101] | select("le", pll.input_mhz) | list | length }})
  ) pll (
      .{{ "PACKAGEPIN" if board.clock_on_pll_pad else "REFERENCECLK" }}(oscillator), .PLLOUTGLOBAL(clock), .LOCK(locked), .RESETB(1'b1), .BYPASS(1'b0)
  );
endmodule
