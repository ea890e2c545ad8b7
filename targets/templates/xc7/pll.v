// {{ "%g" % pll.input_mhz }} MHz x {{ pll.multiply }} / {{ pll.divide }} = {{ "%g" % pll.mhz }} MHz
module pll (input oscillator, output clock, output locked);
  wire feedback, unbuffered;
  PLLE2_BASE #(
      .CLKIN1_PERIOD({{ "%.3f" % (1000 / pll.input_mhz) }}), .DIVCLK_DIVIDE(1), .CLKFBOUT_MULT({{ pll.multiply }}), .CLKOUT0_DIVIDE({{ pll.divide }})
  ) pll (
      .CLKIN1(oscillator), .CLKFBOUT(feedback), .CLKFBIN(feedback), .CLKOUT0(unbuffered), .LOCKED(locked),
      .RST(1'b0), .PWRDWN(1'b0)
  );
  BUFG buffer (.I(unbuffered), .O(clock));
endmodule
