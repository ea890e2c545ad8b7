// Gives a Vitis HLS design the ports that the harness expects. Its one wide beat of scores leaves one at a time.
module {{ name }} (
    input aclk, aresetn,
    input [{{ 8 * input_lanes - 1 }}:0] s_axis_tdata,
    input s_axis_tvalid,
    output s_axis_tready,
    output [31:0] m_axis_tdata,
    output m_axis_tvalid, m_axis_tlast,
    input m_axis_tready
);
  wire [{{ 32 * classes - 1 }}:0] scores;
  int index = 0;
  assign m_axis_tdata = scores[32*index+:32];
  assign m_axis_tlast = index == {{ classes - 1 }};
  always @(posedge aclk)
    if (!aresetn) index <= 0;
    else if (m_axis_tvalid && m_axis_tready) index <= m_axis_tlast ? 0 : index + 1;

  {{ top }} hls (
      .ap_clk(aclk),
      .ap_rst_n(aresetn),
{% if starts %}
      .ap_start(aresetn),
{% endif %}
      .{{ pixels }}_TDATA(s_axis_tdata),
      .{{ pixels }}_TVALID(s_axis_tvalid),
      .{{ pixels }}_TREADY(s_axis_tready),
      .{{ scores }}_TDATA(scores),
      .{{ scores }}_TVALID(m_axis_tvalid),
      .{{ scores }}_TREADY(m_axis_tready && m_axis_tlast)
  );
endmodule
