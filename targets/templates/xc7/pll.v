// {{ "%g" % pll.input_mhz }} MHz x {{ pll.multiply }} / {{ pll.divide }} = {{ "%g" % pll.mhz }} MHz
module pll (input oscillator, output clock, output locked);
  wire feedback, unbuffered;
  {{ pll.kind.cell }} #(
      .CLKIN1_PERIOD({{ "%.3f" % (1000 / pll.input_mhz) }}), .DIVCLK_DIVIDE(1),
{% if pll.kind.cell == "MMCME2_BASE" %}
      .CLKFBOUT_MULT_F({{ pll.multiply }}.0), .CLKOUT0_DIVIDE_F({{ pll.divide }}.0)
{% else %}
      .CLKFBOUT_MULT({{ pll.multiply }}), .CLKOUT0_DIVIDE({{ pll.divide }})
{% endif %}
  ) pll (
      .CLKIN1(oscillator), .CLKFBOUT(feedback), .CLKFBIN(feedback), .CLKOUT0(unbuffered), .LOCKED(locked),
      .RST(1'b0), .PWRDWN(1'b0)
  );
  BUFG buffer (.I(unbuffered), .O(clock));
endmodule
