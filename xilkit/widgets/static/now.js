// Now: a model's accuracy, and its answers on a few of the examples behind that.
function nowPanel({ get, watch, part }) {
  const [title, figure, was, about] = [h("div", { class: "xk-title" }), h("b", { class: "xk-figure" }, "…"), h("small"), h("small")];
  const longest = Math.min(16, Math.max(...get("setup").classes.map((name) => name.length))); // so that no name is broken
  const grid = h("div", { class: "xk-answers", style: `--longest:${longest}` });
  const meaning = h("small", {}, "A preview is a quick estimate of a repair. Train makes the real one.");
  const node = panel(null, "Now", h("div", { class: "xk-line", role: "status" }, figure, was), about, grid, meaning);
  node.firstChild.append(title);
  watch(["now"], (now) => {
    meaning.hidden = !now.is_preview;
    if (!now.examples) return;
    [title.textContent, title.title, figure.textContent, was.textContent, about.textContent] = [now.title, now.title, now.figure, now.was, now.about];
    node.classList.toggle("xk-preview", now.is_preview);
    grid.replaceChildren(...now.examples.map(({ shown, text, wrong }) => {
      const example = get("setup").has_pixels ? h("img", { src: shown, alt: "" }) : h("span", {}, shown);
      return h("figure", { class: wrong && "xk-is-wrong" }, example, h("figcaption", {}, text.replace(", is ", ",\nis ")));
    }));
  });
  watch(["progress"], ({ previewing }) => node.setAttribute("aria-busy", previewing));
  return part("now", node);
}
