// Draws every {% chart %} on the page, those that htmx swaps in too. Labels only ever reach a
// canvas or textContent, so they stay text. A chart's spec:
//
//   type      "line" (the default) or "area" (stacked)
//   x         numbers on a linear axis
//   series    [{label, colour, data}], and for a range around the data {low, high}, with `level`
//             for a dashed line across
//   xTitle, yTitle, percent (values are fractions), min, max, stepped
//   signed    values have a plus or a minus, and zero has a line
//   ticks     {x: label}: the marks of the axis, in place of round numbers
//   titles    a tooltip's heading for each point, in place of its x
(() => {
  const MANY_SERIES = 10;
  const charts = new Map();

  const shortened = (name, most = 60) => (name.length > most ? `${[...name].slice(0, most).join("")}…` : name);

  function formatter(spec, digits) {
    const style = spec.percent ? "percent" : "decimal";
    return new Intl.NumberFormat("en-US", { style, signDisplay: spec.signed ? "exceptZero" : "auto", maximumSignificantDigits: digits, maximumFractionDigits: 0, roundingPriority: "morePrecision" }).format;
  }

  function dataset(spec, series, index) {
    const area = spec.type === "area";
    const points = series.data.filter((value) => value !== null).length;
    return {
      label: series.label,
      data: series.data,
      borderColor: series.colour,
      backgroundColor: area ? `${series.colour}d0` : series.colour,
      borderWidth: area ? 0 : spec.series.length > MANY_SERIES ? 1.25 : 2,
      fill: area && (index ? "-1" : "origin"),
      stepped: spec.stepped ? "before" : false,
      pointRadius: (points < 3 || (series.low && points < 60)) && !area ? 3 : 0,
      pointHoverRadius: area ? 0 : 4,
      clip: 6,
    };
  }

  // Under each visible series: its range, in one band for each unbroken run of points, and its level.
  function rangesPlugin(spec) {
    function beforeDatasetsDraw(chart) {
      const { ctx, chartArea: area, scales: { x, y } } = chart;
      ctx.save();
      ctx.beginPath();
      ctx.rect(area.left - 4, area.top, area.width + 8, area.height);
      ctx.clip();
      spec.series.forEach((series, index) => {
        if (!series.low || !chart.isDatasetVisible(index)) return;
        const runs = [[]];
        series.data.forEach((value, at) => (value === null ? runs.push([]) : runs.at(-1).push(at)));
        ctx.fillStyle = `${series.colour}26`;
        for (const run of runs.filter((points) => points.length)) {
          const nudges = run.length > 1 ? [0] : [-4, 4];
          const edge = (ends) => run.flatMap((at) => nudges.map((nudge) => [x.getPixelForValue(spec.x[at]) + nudge, y.getPixelForValue(ends[at])]));
          ctx.beginPath();
          for (const corner of [...edge(series.high), ...edge(series.low).reverse()]) ctx.lineTo(...corner);
          ctx.fill();
        }
        if (series.level === null) return;
        ctx.strokeStyle = series.colour;
        ctx.setLineDash([5, 4]);
        ctx.beginPath();
        for (const side of [area.left, area.right]) ctx.lineTo(side, y.getPixelForValue(series.level));
        ctx.stroke();
      });
      ctx.restore();
    }
    return { id: "ranges", beforeDatasetsDraw };
  }

  function options(spec, canvas) {
    const { color, borderTopColor: line } = getComputedStyle(canvas);
    const title = (text) => ({ display: Boolean(text), text, color });
    const tick = formatter(spec, 6);
    const figure = formatter(spec, 3);
    const plain = formatter({}, 6);
    const labels = new Map(Object.entries(spec.ticks ?? {}).map(([x, label]) => [Number(x), label]));
    const across = {
      type: "linear",
      bounds: "data",
      title: title(spec.xTitle),
      grid: { drawOnChartArea: false, color: line, tickLength: 5 },
      afterBuildTicks: (axis) => {
        if (labels.size) axis.ticks = [...labels.keys()].sort((a, b) => a - b).map((value) => ({ value }));
      },
      border: { color: line },
      ticks: { color, maxRotation: 0, autoSkipPadding: 16, precision: spec.x.at(-1) - spec.x[0] >= 2 ? 0 : undefined, callback: (value) => labels.get(value) ?? plain(value) },
    };
    const values = {
      stacked: spec.type === "area",
      min: spec.min,
      max: spec.max,
      title: title(spec.yTitle),
      grid: { color: (mark) => (spec.signed && mark.tick?.value === 0 ? color : line) },
      border: { display: false },
      ticks: { color, maxTicksLimit: spec.signed ? 9 : 6, includeBounds: !spec.signed, callback: (value) => tick(value) },
    };
    const range = ({ low, high }, at) => (low ? ` (${figure(low[at])} to ${figure(high[at])})` : "");
    const amongLargest = (item, _, items) =>
      item.raw !== null && items.filter((other) => other.raw > item.raw || (other.raw === item.raw && other.datasetIndex < item.datasetIndex)).length < MANY_SERIES;
    return {
      animation: false,
      maintainAspectRatio: false,
      interaction: { mode: "index", intersect: false, axis: "x" },
      scales: { x: across, y: values },
      plugins: {
        legend: { display: false },
        tooltip: {
          boxPadding: 4,
          filter: amongLargest,
          itemSort: (a, b) => b.raw - a.raw,
          callbacks: {
            title: ([item]) => item && (spec.titles?.[item.dataIndex] ?? item.label),
            label: (item) => `${shortened(item.dataset.label, 30)}: ${figure(item.raw)}${range(spec.series[item.datasetIndex], item.dataIndex)}`,
          },
        },
      },
    };
  }

  function legendEntry(chart, series, index) {
    const item = document.createElement("li");
    const button = item.appendChild(document.createElement("button"));
    const dot = document.createElement("span");
    dot.className = "ma-dot";
    dot.style.setProperty("--arm", series.colour);
    button.type = "button";
    button.ariaPressed = "true";
    button.title = series.label;
    button.append(dot, shortened(series.label));
    button.addEventListener("click", () => {
      const shown = !chart.isDatasetVisible(index);
      button.ariaPressed = String(shown);
      chart.setDatasetVisibility(index, shown);
      chart.update();
    });
    return item;
  }

  function draw(figure) {
    const spec = JSON.parse(figure.dataset.chart);
    const canvas = figure.querySelector("canvas");
    Chart.defaults.font.family = getComputedStyle(canvas).fontFamily;
    const chart = new Chart(canvas, {
      type: "line",
      data: { labels: spec.x, datasets: spec.series.map((series, index) => dataset(spec, series, index)) },
      options: options(spec, canvas),
      plugins: [rangesPlugin(spec)],
    });
    const named = spec.series.length > 1 ? [...spec.series.entries()] : [];
    // A long legend scrolls, so it begins with the series that end highest.
    if (named.length > MANY_SERIES) named.sort(([, a], [, b]) => b.data.at(-1) - a.data.at(-1));
    figure.querySelector(".ma-legend").replaceChildren(...named.map(([index, series]) => legendEntry(chart, series, index)));
    charts.set(figure, { chart, spec });
  }

  function drawNew() {
    for (const [figure, { chart }] of charts) {
      if (figure.isConnected) continue;
      chart.destroy();
      charts.delete(figure);
    }
    for (const figure of document.querySelectorAll("[data-chart]")) if (!charts.has(figure)) draw(figure);
  }

  function recolour() {
    for (const { chart, spec } of charts.values()) {
      chart.options = options(spec, chart.canvas);
      chart.update();
    }
  }

  drawNew();
  document.addEventListener("htmx:afterSettle", drawNew);
  document.fonts.ready.then(recolour);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", recolour);
  new MutationObserver(recolour).observe(document.documentElement, { attributeFilter: ["class"] });
})();
