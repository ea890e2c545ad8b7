function draw() {
  const style = getComputedStyle(document.documentElement);
  // A chart names its colours by the page's variables, so that it follows the light or the dark scheme.
  const colour = (name) => style.getPropertyValue(name);
  const resolved = (key, value) => {
    if (key === "colorscale") return value.map(([place, name]) => [place, colour(name)]);
    return key.endsWith("color") ? colour(value) : value;
  };
  const themed = (figure) => JSON.parse(JSON.stringify(figure), resolved);
  const axis = { gridcolor: "--rule", zeroline: false, automargin: true, title: { standoff: 10 } };
  const layout = {
    paper_bgcolor: "--page",
    plot_bgcolor: "--page",
    font: { color: "--text", family: "system-ui, sans-serif" },
    hoverlabel: { bgcolor: "--card", bordercolor: "--rule", font: { color: "--text" }, align: "left" },
    hovermode: "closest",
    dragmode: false,
    legend: { orientation: "h", y: 1.04, yanchor: "bottom" },
    margin: { l: 60, r: 20, t: 30, b: 45 },
    xaxis: axis,
    yaxis: axis,
  };
  for (const [id, chart] of Object.entries(charts)) {
    const figure = themed({ data: chart.data, layout: { ...chart.layout, template: { layout } } });
    Plotly.react(id, figure.data, figure.layout, { responsive: true, displayModeBar: false });
  }
}
draw();
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
