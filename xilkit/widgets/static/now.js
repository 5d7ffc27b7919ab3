// Now: a dozen validation examples with a model's answers, and its accuracy.
function nowPanel({ get, watch, part }) {
  const [title, figure, was, about] = [h("div", { class: "xk-title" }), h("span"), h("small"), h("small", { class: "xk-about" })];
  const [grid, meaning] = [h("div", { class: "xk-answers" }), h("small", { class: "xk-meaning", hidden: true })];
  const explain = button(figure, () => explain.setAttribute("aria-expanded", !(meaning.hidden = !meaning.hidden)), { class: "xk-figure", "aria-expanded": "false", title: "What is this?" });
  const node = panel(null, "Now", h("div", { class: "xk-line", role: "status" }, explain, was), about, meaning, grid);
  node.firstChild.append(title);
  watch(["now"], (now) => {
    [title.textContent, title.title, figure.textContent, about.textContent, meaning.textContent] = [now.title, now.title, now.figure, now.about, now.meaning];
    was.textContent = now.was;
    node.classList.toggle("xk-preview", now.is_preview);
    grid.replaceChildren(...now.examples.map(({ shown, label, says, wrong }) => {
      const example = get("setup").kind === "text" ? h("span", {}, shown) : h("img", { src: shown, alt: `Label ${label}` });
      return h("figure", { class: wrong && "xk-is-wrong", title: `Label ${label}; it says ${says}` }, example, h("figcaption", {}, wrong ? `✗ ${says}` : says));
    }));
  });
  watch(["progress"], ({ previewing }) => node.setAttribute("aria-busy", previewing));
  return { node: part("now", node), more: [] };
}
