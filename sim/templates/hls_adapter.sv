// Gives a Vitis HLS design the ports that the harness expects. Its one wide beat of scores leaves one at a time.
module {{ name }} (
    input aclk, aresetn,
    input [{{ 8 * input_value_bytes * input_lanes - 1 }}:0] s_axis_tdata,
    input s_axis_tvalid,
    output s_axis_tready,
    output [31:0] m_axis_tdata,
    output m_axis_tvalid, m_axis_tlast,
    input m_axis_tready
);
  wire [{{ 32 * score_count - 1 }}:0] scores;
  // The design's own port has {{ value_bits }} bits for each value.
  wire [{{ value_bits * input_lanes - 1 }}:0] values;
  for (genvar lane = 0; lane < {{ input_lanes }}; lane++)
    assign values[{{ value_bits }}*lane+:{{ value_bits }}] = s_axis_tdata[{{ 8 * input_value_bytes }}*lane+:{{ value_bits }}];
  int index = 0;
  assign m_axis_tdata = scores[32*index+:32];
  assign m_axis_tlast = index == {{ score_count - 1 }};
  always @(posedge aclk)
    if (!aresetn) index <= 0;
    else if (m_axis_tvalid && m_axis_tready) index <= m_axis_tlast ? 0 : index + 1;

  {{ hls.module }} hls (
      .ap_clk(aclk),
      .ap_rst_n(aresetn),
{% if hls.has_start %}
      .ap_start(aresetn),
{% endif %}
      .{{ hls.pixels }}_TDATA(values),
      .{{ hls.pixels }}_TVALID(s_axis_tvalid),
      .{{ hls.pixels }}_TREADY(s_axis_tready),
      .{{ hls.scores }}_TDATA(scores),
      .{{ hls.scores }}_TVALID(m_axis_tvalid),
      .{{ hls.scores }}_TREADY(m_axis_tready && m_axis_tlast)
  );
endmodule
