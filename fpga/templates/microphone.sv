// An I2S microphone with its L/R pin low, after the INMP441's datasheet. It plays the 32-bit big-endian words of
// microphone.bin, and prints a line whenever SCK or WS breaks the datasheet's timing. `clock` only measures time.
module microphone (input clock, input sck, input ws, output logic sd);
  localparam real NS = {{ "%.6f" % (1000 / pll.mhz) }};
  localparam real SHORTEST_LEVEL_NS = 50, SHORTEST_PERIOD_NS = 312, LONGEST_PERIOD_NS = 2000, WS_HOLD_NS = 20;
  // These two are our own. The real one rests when its clock stops, and here the sound then starts again.
  localparam real DATA_VALID_NS = 75, STANDBY_NS = 20000;
  localparam int LEVEL = int'($ceil(SHORTEST_LEVEL_NS / NS)), HOLD = int'($ceil(WS_HOLD_NS / NS));
  localparam int SHORTEST = int'($ceil(SHORTEST_PERIOD_NS / NS)), LONGEST = int'($floor(LONGEST_PERIOD_NS / NS));
  localparam int VALID = int'($ceil(DATA_VALID_NS / NS)), STANDBY = int'($ceil(STANDBY_NS / NS));

  int file = $fopen("microphone.bin", "rb");
  longint cycle = 0, rose = 0, fell = 0;
  logic last_sck = 0, last_ws = 0, sampled_ws = 0, is_awake = 0, is_framed = 0, is_driven = 0, value = 0;
  logic [31:0] word = 0, noise = 1;
  int slot = 0;  // The rising edges of SCK since the one that first saw WS low.

  task automatic require(logic holds, string rule);
    if (!holds) $display("violation %0d %s", cycle, rule);
  endtask

  always @(posedge clock) begin
    cycle++;
    if (is_awake && cycle - rose > STANDBY) begin
      {is_awake, is_framed, is_driven, sampled_ws} = 0;
      void'($rewind(file));
    end
    if (sck && !last_sck) begin
      require(!is_awake || cycle - fell >= LEVEL, "SCK is low too briefly");
      require(!is_awake || (cycle - rose >= SHORTEST && cycle - rose <= LONGEST), "SCK is not at 0.5 to 3.2 MHz");
      slot++;
      if (ws != sampled_ws) begin
        require(!is_framed || slot == (ws ? 32 : 64), "a half of a frame has not 32 cycles of SCK");
        if (!ws) begin
          slot = 0;
          is_framed = 1;
          if ($fread(word, file) != 4) word = 0;
        end
      end
      sampled_ws = ws;
      is_awake = 1;
      rose = cycle;
    end
    if (!sck && last_sck) begin
      require(cycle - rose >= LEVEL, "SCK is high too briefly");
      // The word's top bit follows WS by one cycle of SCK.
      is_driven = is_framed && slot < 24;
      if (is_driven) value = word[23-slot];
      fell = cycle;
    end
    require(!is_awake || ws == last_ws || cycle - rose >= HOLD, "WS is not held after the rising edge of SCK");
    {last_sck, last_ws} = {sck, ws};
    // SD is noise while it floats, and while a new bit settles.
    noise = noise * 1664525 + 1013904223;
    sd <= is_driven && cycle - fell >= VALID ? value : noise[31];
  end
endmodule
