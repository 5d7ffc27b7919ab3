// Explain: the explainers side by side, for the starting model and, below it, for the chosen run.
function explainPanel({ get, watch, send, part }, obtain) {
  const { explainers, about_explainers, kind, has_pixels, noun, width, height } = get("setup");
  const menus = get("maps").explainers.map((_, place) => {
    const menu = h("select", { "aria-label": `Explainer ${place + 1}`, onchange: () => send("explain_with", place, menu.value) }, explainers.map((name) => option(name)), option("", "none"));
    return menu;
  });
  const over = h("input", { type: "checkbox", checked: kind === "text", onchange: () => draw(get("maps"), get("picture")) });
  const grid = h("div", { class: "xk-grid" });
  const swatch = (style, text) => h("span", {}, h("i", { class: `xk-${style}` }), text);
  const [either, legend] = [h("small", { class: "xk-key" }, swatch("either", "mattered, for the answer or against it")), h("small", { class: "xk-about-maps" })];
  const aboutMaps = "A map shows which pixels mattered for the model's answer. Each menu names an explainer: a method that makes maps.";
  const aboutWr = "wr: how much of your mask (pink) has that colour here. The gradient's wr counts blue, as published, and can mislead.";
  const aboutBars = "Upper bars: the starting model. Lower bars: the chosen run. Yellow shows only how much a column mattered. wr: the % of the ignored columns that have a long orange or yellow bar.";

  function cell({ url, about, note, top, counted }, sentences) {
    const jump = (place, rank) => button(h("span", {}, `${rank + 1}. ${sentences[place]}`), () => obtain.painter.reveal(place));
    if (kind === "table") return h("figure", {}, h("b"), note && h("small", { title: note }, note));
    if (top) return h("div", { class: "xk-top-sentences" }, top.map(jump));
    const outline = h("svg", { viewBox: `0 0 ${width} ${height}`, preserveAspectRatio: "none" }, h("path", { class: "xk-ignored" }), h("path", { class: "xk-looked-at" }));
    const map = url && [h("img", { class: "xk-map", src: url, alt: about, title: about }), outline, h("b", { "data-counted": counted })];
    return h("figure", { style: `aspect-ratio:${width}/${height}` }, map, note && h("small", { title: note }, note));
  }
  function draw({ explainers: chosen, rows, index }, picture) {
    menus.forEach((menu, place) => ([menu.value, menu.title] = [chosen[place], about_explainers[chosen[place]] ?? ""]));
    rows = rows.map((row) => (index === picture.index ? row : null));
    grid.replaceChildren(...rows.map((row, place) => {
      const empty = h("small", {}, place ? "After Train, the new model's maps appear here." : "…");
      const caption = row && h("div", { class: "xk-caption" }, `${row.name} `, h("span", { class: row.answer.wrong && "xk-mistake" }, row.answer.text), ". Why, by each method?");
      const cells = (row?.cells ?? chosen.map(() => ({}))).map((each) => cell(each, picture.parts));
      return h("div", {}, caption || h("div", { class: "xk-caption" }, empty), h("div", { class: "xk-side-by-side" }, cells));
    }));
    either.hidden = !rows.some((row) => row?.cells.some((each) => each.unsigned));
    if (kind === "table") obtain.showPicture(picture, rows.map((row) => row?.cells));
    else obtain.showPicture(picture, over.checked ? (rows[1] ?? rows[0])?.cells[0] : null);
    drawMarks(get("marks"));
  }
  function drawMarks({ mask, wr }) {
    for (const [style, digits] of !has_pixels ? [] : [["ignored", "13"], ["looked-at", "2"]]) {
      const d = outlineOf(mask, digits, width, height);
      for (const path of grid.querySelectorAll(`.xk-${style}`)) path.setAttribute("d", d);
    }
    [...grid.children].forEach((row, number) => row.querySelectorAll("figure").forEach((figure, place) => figure.querySelector("b")?.replaceChildren(wr[number][place] ?? "")));
    legend.textContent = !has_pixels ? aboutBars : wr.flat().length ? aboutWr : aboutMaps;
  }
  watch(["maps", "picture"], draw);
  watch(["marks"], drawMarks);
  const key = h("small", { class: "xk-scale" }, swatch("positive", "for the answer"), swatch("negative", "against it"));
  const node = panel("2", "Explain", part("explainer", h("div", { class: "xk-side-by-side" }, menus)), kind === "table" && obtain.painter.canvas, grid, has_pixels && either, kind !== "text" && legend);
  node.firstChild.append(key);
  return { node, more: [kind !== "table" && part("overlay", h("label", { class: "xk-check" }, over, `Show the first map on the large ${noun}`))] };
}

// The edges around the pixels that have one of these digits, as an SVG path.
function outlineOf(mask, digits, width, height) {
  const marked = (x, y) => x >= 0 && x < width && y >= 0 && y < height && digits.includes(mask[y * width + x]);
  const edges = [];
  for (let y = 0; y <= height; y++) {
    for (let x = 0; x <= width; x++) {
      if (marked(x, y) !== marked(x, y - 1)) edges.push(`M${x} ${y}h1`);
      if (marked(x, y) !== marked(x - 1, y)) edges.push(`M${x} ${y}v1`);
    }
  }
  return edges.join("");
}
