// Plotly cannot wrap text, so titles and legends are HTML around each chart. They then fit any width.
const places = [...document.querySelectorAll(".chart")];
// Plotly's own toolbar has a button that uploads the chart.
const config = {responsive: true, displaylogo: false, modeBarButtons: [["toImage", "zoom2d", "pan2d", "resetScale2d"]]};

function theme() {
  const colour = name => getComputedStyle(document.body).getPropertyValue(name).trim();
  const axis = {gridcolor: colour("--line"), zerolinecolor: colour("--line"), automargin: true, ticklabelstandoff: 5};
  return {data: {heatmap: [{textfont: {color: colour("--ink")}}]}, layout: {
    font: {family: "system-ui, sans-serif", size: 12, color: colour("--ink")},
    paper_bgcolor: colour("--paper"), plot_bgcolor: colour("--paper"), colorway: series,
    hoverlabel: {bgcolor: colour("--panel"), bordercolor: colour("--soft"), font: {color: colour("--ink")}, namelength: -1},
    modebar: {bgcolor: "rgba(0,0,0,0)", color: colour("--soft"), activecolor: colour("--accent")},
    shapedefaults: {line: {color: colour("--soft")}},
    annotationdefaults: {arrowcolor: colour("--soft")},
    margin: {l: 20, r: 20, t: 24, b: 24}, xaxis: axis, yaxis: axis,
  }};
}

// Labels arrive escaped for Plotly, and stay text here.
const asText = escaped => new DOMParser().parseFromString(escaped.replaceAll("<br>", " "), "text/html").body.textContent;

function moveTitle(holder, element) {
  element.textContent = asText(holder?.title?.text ?? "");
  delete holder?.title;
}

function addLegend(place, key) {
  const traces = place.data;
  traces.forEach((trace, index) => {
    if (!trace.name || trace.showlegend === false) return;
    const button = key.appendChild(document.createElement("button"));
    const drawn = place._fullData[index];
    button.appendChild(document.createElement("i")).style.background = drawn.marker?.color ?? drawn.line?.color;
    button.append(asText(trace.name));
    const group = [...traces.keys()].filter(
      other => other === index || (trace.legendgroup && traces[other].legendgroup === trace.legendgroup));
    button.onclick = () => {
      const visible = button.getAttribute("aria-pressed") === "false";
      button.setAttribute("aria-pressed", visible);
      Plotly.restyle(place, {visible}, group);
    };
  });
}

const drawn = Promise.all(charts.map(async ({data, layout}, index) => {
  const place = places[index], near = selector => place.parentNode.querySelector(selector);
  moveTitle(layout, near("figcaption"));
  moveTitle(layout.xaxis, near(".x"));
  moveTitle(layout.yaxis, near(".y"));
  // The titles and the legend take their share of the height that was asked for.
  const height = Math.max(90, (layout.height ?? 380) - 68);
  place.style.height = `${height}px`;
  await Plotly.newPlot(place, data, {...layout, template: theme(), height: undefined, showlegend: false}, config);
  if (layout.showlegend ?? data.length > 1) addLegend(place, near(".key"));
}));

matchMedia("screen and (prefers-color-scheme: dark)").onchange = () =>
  places.forEach(place => Plotly.relayout(place, {template: theme()}));
// A chart that was drawn while folded away did not know its width.
addEventListener("toggle", ({target}) => {
  if (target.open) target.querySelectorAll(".chart").forEach(place => Plotly.Plots.resize(place));
}, true);
