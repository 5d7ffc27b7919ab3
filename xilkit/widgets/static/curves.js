// Two small charts: validation accuracy, and the losses on a logarithmic scale.
function chart(title, series, total, { log }) {
  const [W, H, left, top, bottom] = [160, 112, 27, 16, 15];
  const scaled = (value) => (log ? Math.log10(Math.max(value, 1e-6)) : value);
  const drawn = series
    .map((each) => ({ ...each, points: each.records.filter((r) => r[each.key] != null).map((r) => [r.step, scaled(r[each.key])]) }))
    .filter((each) => each.points.length);
  const values = drawn.flatMap((each) => each.points.map(([, value]) => value));
  let [low, high] = log ? [-2, 1] : [50, 100];
  if (log && values.length) [low, high] = [Math.floor(Math.min(...values)), Math.floor(Math.max(...values)) + 1];
  else if (values.some((value) => value < low)) low = 0;
  const x = (step) => left + ((W - left - 4) * step) / Math.max(total, 1);
  const y = (value) => H - bottom - ((H - bottom - top) * (value - low)) / (high - low);
  const ticks = (log ? [low, high] : [low, (low + high) / 2, high]).flatMap((value) => [
    h("line", { x1: left, x2: W - 4, y1: y(value), y2: y(value) }),
    h("text", { x: left - 3, y: y(value) + 3, "text-anchor": "end" }, log ? `1e${value}` : `${value}`),
  ]);
  const paths = drawn.map(({ points, style }) =>
    h("path", { class: style, d: points.map(([s, v], i) => `${i ? "L" : "M"}${x(s).toFixed(1)} ${y(v).toFixed(1)}`).join("") }),
  );
  return h(
    "svg",
    { viewBox: `0 0 ${W} ${H}`, role: "img", "aria-label": `${title} over the steps` },
    h("text", { x: 0, y: 9, class: "xk-title" }, title),
    h("text", { x: W - 4, y: H - 3, "text-anchor": "end" }, total ? `step ${total}` : "steps"),
    ticks,
    paths,
  );
}

function curves({ records, control, total, name }) {
  const last = records.at(-1) ?? {};
  const accuracy = [
    { records: control, key: "val_accuracy", style: "xk-control" },
    { records, key: "val_accuracy", style: "xk-accuracy" },
  ];
  const losses = [
    { records, key: "cross_entropy", style: "xk-answer" },
    { records, key: "penalty", style: "xk-penalty" },
  ];
  const key = (style, text) => h("span", {}, h("i", { class: style }), text);
  const figure = (svg, ...keys) => h("div", {}, svg, h("div", { class: "xk-key" }, keys));
  const now = last.val_accuracy == null ? "" : ` ${percent(last.val_accuracy, 0)}`;
  const strength = last.strength == null ? "" : `, λ = ${Number(last.strength.toPrecision(2))}`;
  return [
    figure(chart(`validation accuracy${now}`, accuracy, total, {}), key("xk-accuracy", total ? name : "your run"), key("xk-control", "control")),
    figure(chart(`losses${strength}`, losses, total, { log: true }), key("xk-answer", "answer"), key("xk-penalty", "reason")),
  ];
}
