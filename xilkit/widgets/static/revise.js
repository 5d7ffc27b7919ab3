// Revise: the strategy, Train and Stop, and the curves.
const PAIR = "explainer × penalty";

function revisePanel({ get, watch, send, part, update }, obtain) {
  const setup = get("setup");
  const { named, penalties, starts } = setup;
  const menu = (names) => h("select", {}, names.map((name) => option(name)));
  const spelled = () => named.map(({ name, text }) => option(name, text));
  const strategy = h("select", { "aria-label": "Strategy" }, spelled(), part("pairs", option(PAIR)));
  const [explainer, penalty] = [menu(setup.explainers), menu(penalties.map(({ name }) => name))];
  const pairs = setup.explainers.flatMap((each) => penalties.map(({ name }) => option(`${each} × ${name}`)));
  const second = h("select", {}, option("", "nothing"), spelled().slice(0, -1), h("optgroup", { label: PAIR }, pairs));
  const strength = h("input", { placeholder: "auto", inputmode: "decimal" });
  const steps = h("input", { placeholder: "auto", inputmode: "numeric" });
  const start = h("select", {}, Object.entries(starts).map(([name, text]) => option(name, text)));
  const preset = menu(setup.presets);
  const vary = h("input", { type: "checkbox", checked: true });
  preset.value = setup.preset;
  const hint = h("small", { class: "xk-advice" });

  const terms = () => [strategy.value === PAIR ? `${explainer.value} × ${penalty.value}` : strategy.value, !second.disabled && second.value].filter(Boolean);
  const choices = () => [terms(), strength.value, start.value, steps.value, preset.value, vary.checked];
  function about(term) {
    const [of, name] = term.split(" × ");
    return named.find((each) => each.name === term) ?? { ...penalties.find((each) => each.name === name), advice: `Puts the penalty “${name}” on the ${of} map.` };
  }
  function describe() {
    second.disabled = strategy.value === named.at(-1).name; // labels only
    hint.textContent = terms().map((term) => about(term).advice).join(" ");
    const masks = terms().map((term) => about(term).mask).join();
    obtain.inks.dataset.needed = masks.includes("right");
    if (masks.includes("right") !== masks.includes("wrong")) obtain.ink.set(masks.includes("right") ? "right" : "wrong");
    update();
  }
  for (const control of [strategy, explainer, penalty, second, start, steps, preset]) {
    control.addEventListener("change", () => {
      if (control === explainer || control === penalty) strategy.value = PAIR;
      describe();
      send("expect", ...choices());
    });
  }
  describe();

  // They are never really disabled, since a disabled button loses the focus.
  const when = (training, ...command) => () => get("progress").training === training && send(...command);
  const train = button("Train", () => when(false, "begin", ...choices())(), { class: "xk-primary" });
  const stop = button("Stop", when(true, "stop"));
  const [status, bar] = [h("small", { class: "xk-status", role: "status" }), h("i")];
  const [accuracy, losses] = [h("div", { class: "xk-chart" }), h("div", { class: "xk-chart" })];
  watch(["progress"], (progress) => {
    train.setAttribute("aria-disabled", progress.training);
    stop.setAttribute("aria-disabled", !progress.training);
    status.textContent = progress.status;
    status.setAttribute("aria-live", progress.busy ? "off" : "polite"); // or every step would be read aloud
    bar.style.width = `${progress.training ? (100 * progress.steps) / Math.max(progress.total, 1) : 0}%`;
    accuracy.replaceChildren(...accuracyCurve(progress));
    losses.replaceChildren(...lossCurves(progress));
  });
  const change = h("div", { class: "xk-change" });
  watch(["change"], ({ urls: [original, ...changed] }) => {
    change.replaceChildren(...(original ? [h("img", { src: original, alt: "The image" }), "→", ...changed.map((src) => h("img", { src, alt: "Changed" }))] : []));
  });
  const node = panel("4", "Revise", part("strategy", strategy), hint, change, h("div", { class: "xk-line" }, train, stop), h("div", { class: "xk-progress" }, bar), status, part("curve", accuracy));
  const more = [
    part("pairs", h("div", { class: "xk-line" }, field("Loss on", explainer), field("Penalty", penalty))),
    part("sums", field("plus", second)),
    part("strength", field("Strength λ", strength)),
    part("steps", field("Steps", steps)),
    part("start", field("Start from", start)),
    part("preset", field("Preset", preset)),
    setup.kind !== "text" && part("vary", h("label", { class: "xk-check", title: "Transplant grows, mirrors and shades each patch. That assumes that its place and shade do not matter." }, vary, "Vary the patch")),
  ];
  return { node, more, losses: part("losses", losses) };
}
