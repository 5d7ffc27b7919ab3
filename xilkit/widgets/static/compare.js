// Compare: the verdict on the chosen run, and a row for each model.
function comparePanel({ model, get, watch, send, part, update }) {
  const { columns, wr, scored_on, terms, about_explainers } = get("setup");
  const [head, body, file] = [h("thead"), h("tbody"), h("small", { class: "xk-file" })];
  const sentence = h("div", { class: "xk-sentence", role: "status" });

  // One line under the table explains the score that was last asked about, or holds a row's code.
  const aside = h("div", { class: "xk-aside", role: "status" });
  let shown = null;
  function toggle(key, ...nodes) {
    shown = shown === key ? null : key;
    aside.replaceChildren(...(shown ? [h("div", {}, nodes), button("Close", () => toggle(key))] : []));
    for (const each of head.querySelectorAll("button")) each.setAttribute("aria-expanded", each.dataset.key === shown);
  }
  const heading = ({ key, text, meaning }) => button(text, () => toggle(key, h("b", {}, `${text}. `), meaning), { class: "xk-term", "data-key": key, "aria-expanded": "false", title: meaning });
  const optional = (column, node) => (column.more ? part("details", node) : node);
  function copy(row) {
    navigator.clipboard?.writeText(row.python).catch(() => {}); // where that is not allowed, the code is there to select
    toggle(row.id, h("pre", {}, row.python));
  }
  head.append(h("tr", {},
    h("th", { scope: "col" }, h("small", {}, `On ${scored_on}. Click a heading to read more.`)),
    columns.map((column) => optional(column, h("th", { scope: "col", class: `xk-${column.key}` }, heading(column)))),
    wr && part("wr", h("th", { scope: "col" }, heading(wr), h("div", {}, "the line ", h("i", { class: "xk-chance" }), " is the chance level"))),
    h("td"),
  ));

  const define = (term, meaning) => h("span", { "data-term": term }, h("b", {}, `${term}: `), `${meaning.split(". ")[0].replace(/\.$/, "")}. `);
  const legend = h("div", { class: "xk-legend" },
    columns.filter(({ key, more }) => !more && !key.endsWith("_accuracy")).map(({ text, meaning }) => define(text, meaning)),
    wr && part("wr", define("wr", wr.meaning)),
    Object.entries(terms).map((each) => define(...each)),
  );

  function bar({ explainer, text, wr, chance, about, own }) {
    const track = h("span", { class: "xk-track" }, wr != null && [h("i", { style: `width:${wr}%` }), h("b", { style: `left:${chance}%` })]);
    const name = h("span", { class: own && "xk-own", title: `${about_explainers[explainer]}${own ? " This run was trained on this explainer." : ""}` }, own && "★ ", explainer);
    return h("div", { class: "xk-bar", "data-explainer": explainer, title: about }, name, track, h("b", {}, text), part("details", h("small", {}, about)));
  }

  function compareRow(row, viewed) {
    const score = (column, place) => optional(column, h("td", { class: `xk-score xk-${column.key}${place ? "" : " xk-large"}` }, row.cells[column.key]));
    const name = button(row.name, () => send("view", row.id), { "data-key": row.id, title: "Show this model's maps, answers and verdict" });
    const remove = button("×", (event) => event.detail < 2 && send("remove", row.id), { "aria-label": `Remove ${row.name}`, title: "Remove this row. Undo brings it back." });
    const code = button("Code", () => copy(row), { "data-key": `copy-${row.id}`, "aria-label": "Copy as Python", title: "Copy the Python that repeats this run" });
    const node = h(
      "tr",
      { class: `xk-row-${row.kind}`, "aria-current": row.id === viewed && "true", onclick: (event) => event.target.closest("button") || send("view", row.id) },
      h("th", { scope: "row" }, h("div", {}, name, row.verdict && h("em", { "data-kind": row.verdict.kind }, row.verdict.text)), h("small", {}, row.details)),
      columns.map(score),
      wr && part("wr", h("td", { class: "xk-bars" }, row.bars.map(bar))),
      h("td", { class: "xk-actions" }, row.python && part("copy", code), row.removable && remove),
    );
    return row.more ? part("details", node) : node;
  }

  watch(["table"], (table) => {
    refill(body, table.rows.map((row) => compareRow(row, table.viewed)));
    [sentence.textContent, sentence.dataset.kind] = [table.sentence, table.kind];
    update();
  });
  watch(["status"], (status) => (file.textContent = status.file));

  const chooser = h("input", { type: "file", hidden: true, onchange: () => upload(chooser.files[0], send).then(() => (chooser.value = "")) });
  const node = panel("5", "Compare", sentence, h("div", { class: "xk-scroll" }, h("table", {}, head, body), legend), aside);
  node.firstChild.append(file, part("download", button("Download", downloader(model, send))), part("load", button("Load", () => chooser.click())), chooser);
  node.firstChild.append(part("reset", button("Start afresh", () => send("reset"), { title: "Remove all masks and runs. Undo brings them back." })));
  return node;
}
