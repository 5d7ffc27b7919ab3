// The Compare table: a row for each run, with its scores, its wr bars and its maps.
function wrBars(scores, { scored, palette }) {
  return scored.map((name, number) => {
    const [wr, chance, mass, blank] = ["wr", "chance", "mass", "left_out"].map((part) => scores[`${part}_${name}`]);
    const bar = h("span", { class: "xk-track" });
    if (wr != null) {
      bar.append(h("i", { style: `width:${wr}%;background:${palette[number % palette.length]}` }), h("b", { style: `left:${chance}%` }));
      bar.title = `wr ${percent(wr)}, chance ${percent(chance)}`;
    }
    const cells = [wr, chance, mass, blank].map((value) => h("span", {}, value == null ? "" : value.toFixed(0)));
    return h("div", { class: "xk-bar", "data-explainer": name }, h("span", { title: name }, name), bar, cells);
  });
}

function compareHead({ scored, columns, has_shortcut, tested, kind }) {
  const cell = (text, title) => h("th", { title, scope: "col" }, text);
  const parts = [
    ["wr", "The share of the shortcut's pixels that the map marks as important. Lower is better."],
    ["chance", "The wr of a mask in a random place: the tick on the bar."],
    ["mass", "The share of absolute attribution that lies on the shortcut."],
    ["blank", "Maps with nothing positive. wr leaves them out."],
  ].map(([text, title]) => h("span", { title }, text));
  return h(
    "tr",
    {},
    cell("run"),
    columns.map(({ text, title }) => cell(text, title || `Of ${tested} test examples.`)),
    has_shortcut && kind !== "text" && cell(h("div", { class: "xk-bar" }, h("span"), h("span", {}, "wrong-reason score"), parts)),
    kind !== "text" && scored.map((name) => cell(name, "Maps of the same test images, with each map's largest magnitude.")),
    cell(""),
  );
}

function compareRow(row, setup, viewed, send) {
  const { scores } = row;
  const done = scores.test_accuracy != null;
  const text = (key) => (scores[key] == null ? (done ? "–" : "…") : /^(recall_lost|compre)/.test(key) ? scores[key].toFixed(1) : percent(scores[key]));
  const score = ({ key }) => h("td", { class: `xk-score xk-${key}` }, text(key));
  const maps = (name) =>
    (row.maps[name] ?? []).map(({ url, scale }) =>
      h("figure", {}, h("img", { src: url, alt: `${name} map, ${scale}` }), h("figcaption", { title: scale }, scale.replace(/^max | map$/, ""))),
    );
  const remove = button("×", () => (remove.textContent === "×" ? (remove.textContent = "Sure?") : send("remove", row.id)), {
    "aria-label": `Remove ${row.name}`,
    onblur: () => (remove.textContent = "×"),
  });
  const name = button(row.name, () => send("view", row.id), { "data-key": row.id, title: "Show this model's maps and curves" });
  return h(
    "tr",
    { class: `xk-row-${row.kind}`, "aria-current": row.id === viewed && "true" },
    h("th", { scope: "row" }, name, h("small", {}, row.details)),
    setup.columns.map(score),
    setup.has_shortcut && setup.kind !== "text" && h("td", { class: "xk-bars" }, wrBars(scores, setup)),
    setup.kind !== "text" && setup.scored.map((each) => h("td", { class: "xk-maps" }, maps(each))),
    h("td", { class: "xk-remove" }, row.removable && remove),
  );
}
