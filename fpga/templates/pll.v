// {{ "%g" % pll.input_mhz }} MHz x {{ pll.multiply }} / {{ pll.divide }} = {{ "%g" % pll.mhz }} MHz
module pll (input oscillator, output clock, output locked);
{% if board.family.name == "ecp5" %}
  wire feedback;
  (* FREQUENCY_PIN_CLKI = "{{ "%g" % pll.input_mhz }}", FREQUENCY_PIN_CLKOS = "{{ "%g" % pll.mhz }}" *)
  (* ICP_CURRENT = "12", LPF_RESISTOR = "8", MFG_ENABLE_FILTEROPAMP = "1", MFG_GMCREF_SEL = "2" *)
  EHXPLLL #(
      .CLKI_DIV(1), .CLKFB_DIV(1), .FEEDBK_PATH("CLKOP"),
      .CLKOP_ENABLE("ENABLED"), .CLKOP_DIV({{ pll.multiply }}), .CLKOP_CPHASE({{ pll.multiply // 2 }}), .OUTDIVIDER_MUXA("DIVA"),
      .CLKOS_ENABLE("ENABLED"), .CLKOS_DIV({{ pll.divide }}), .CLKOS_CPHASE(0), .OUTDIVIDER_MUXB("DIVB")
  ) pll (
      .CLKI(oscillator), .CLKOP(feedback), .CLKFB(feedback), .CLKOS(clock), .LOCK(locked),
      .RST(1'b0), .STDBY(1'b0), .PLLWAKESYNC(1'b0), .ENCLKOP(1'b0),
      .PHASESEL0(1'b0), .PHASESEL1(1'b0), .PHASEDIR(1'b1), .PHASESTEP(1'b1), .PHASELOADREG(1'b1)
  );
{% elif board.family.name == "ice40" %}
  SB_PLL40_{{ "PAD" if board.clock_on_pll_pad else "CORE" }} #(
      .FEEDBACK_PATH("SIMPLE"), .DIVR(4'd0), .DIVF(7'd{{ pll.multiply - 1 }}), .DIVQ(3'd{{ pll.divide.bit_length() - 1 }}),
      .FILTER_RANGE(3'd{{ 1 + [17, 26, 44, 66, 101] | select("le", pll.input_mhz) | list | length }})
  ) pll (
      .{{ "PACKAGEPIN" if board.clock_on_pll_pad else "REFERENCECLK" }}(oscillator), .PLLOUTGLOBAL(clock), .LOCK(locked), .RESETB(1'b1), .BYPASS(1'b0)
  );
{% else %}
  wire feedback, unbuffered;
  PLLE2_BASE #(
      .CLKIN1_PERIOD({{ "%.3f" % (1000 / pll.input_mhz) }}), .DIVCLK_DIVIDE(1), .CLKFBOUT_MULT({{ pll.multiply }}), .CLKOUT0_DIVIDE({{ pll.divide }})
  ) pll (
      .CLKIN1(oscillator), .CLKFBOUT(feedback), .CLKFBIN(feedback), .CLKOUT0(unbuffered), .LOCKED(locked),
      .RST(1'b0), .PWRDWN(1'b0)
  );
  BUFG buffer (.I(unbuffered), .O(clock));
{% endif %}
endmodule
