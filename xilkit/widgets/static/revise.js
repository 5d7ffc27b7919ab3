// Revise: the method, Train and Stop, and the curves. Each control sends its value to Python, and shows Python's.
function revisePanel({ get, watch, send, part, update }) {
  const { strategies, pairs, starts, presets, has_pixels, noun } = get("setup");
  const groups = () => Object.entries(strategies).filter(([, named]) => named.length).map(([label, named]) => h("optgroup", { label }, named.map((each) => option(...each))));
  const pairGroup = () => h("optgroup", { label: "Any explainer × any penalty" }, pairs.map((name) => option(name)));
  const strategy = h("select", { "aria-label": "Strategy" }, groups(), part("pairs", pairGroup()));
  const second = h("select", {}, option("", "nothing"), groups(), pairGroup());
  for (const menu of [strategy, second]) menu.onchange = () => send("choose", { terms: [strategy.value, second.value].filter(Boolean) });
  const controls = {
    strength: h("input", { placeholder: "usual", inputmode: "decimal" }),
    steps: h("input", { placeholder: "usual", inputmode: "numeric" }),
    start: h("select", {}, Object.entries(starts).map((each) => option(...each))),
    preset: h("select", {}, presets.map((name) => option(name))),
    vary: h("input", { type: "checkbox" }),
    spread: h("input", { type: "checkbox" }),
  };
  const valueOf = (control) => (control.type === "checkbox" ? "checked" : "value");
  for (const [name, control] of Object.entries(controls)) control.onchange = () => send("choose", { [name]: control[valueOf(control)] });

  const [about, unusual] = [h("small", { class: "xk-advice" }), h("small")];
  const also = h("div", { class: "xk-line xk-also" }, unusual, button("Reset", () => send("choose_usual")));
  const spread = h("label", { class: "xk-check", title: "The Lab learns from your masks, and guesses one on each other training image. It is not in the two papers." }, controls.spread, `Use my masks on all ${noun}s like them (guess more masks)`);
  watch(["choices"], (choices) => {
    [strategy.value, second.value] = [choices.terms[0], choices.terms[1] ?? ""];
    for (const [name, control] of Object.entries(controls)) {
      if (control !== document.activeElement || control.type !== "text") control[valueOf(control)] = choices[name];
    }
    [about.textContent, unusual.textContent, also.hidden, spread.hidden] = [choices.about, `Also: ${choices.unusual}`, !choices.unusual, !choices.can_spread];
    update();
  });
  const samples = h("div", { class: "xk-samples" });
  watch(["samples"], ({ text, images }) => {
    const image = ([index, src]) => (index == null ? h("img", { src, alt: "Changed" }) : button(h("img", { src, alt: "A guess" }), () => send("show", index), { title: "Look at this guess, or correct it" }));
    samples.replaceChildren(...(text ? [h("small", {}, text), ...images.map(image)] : []));
  });

  // They are never really disabled, since a disabled button loses the focus.
  const when = (training, command) => () => get("progress").training === training && send(command);
  const [train, stop] = [button("Train", when(false, "begin"), { class: "xk-primary" }), button("Stop", when(true, "stop"))];
  const status = h("small", { class: "xk-status", role: "status" });
  const [accuracy, losses] = [h("div", { class: "xk-chart" }), h("div", { class: "xk-chart" })];
  watch(["progress"], (progress) => {
    train.setAttribute("aria-disabled", progress.training);
    stop.setAttribute("aria-disabled", !progress.training);
    status.textContent = progress.status;
    status.setAttribute("aria-live", progress.busy ? "off" : "polite"); // or every step would be read aloud
    accuracy.replaceChildren(...(progress.records.length ? accuracyCurve(progress) : []));
    losses.replaceChildren(...lossCurves(progress));
  });
  const node = panel("4", "Revise", part("strategy", strategy), about, also, part("guess", h("div", {}, spread)), samples, h("div", { class: "xk-line" }, train, stop, status), part("curve", accuracy));
  const more = [
    part("sums", field("Second method", second)),
    part("strength", field("Strength λ", controls.strength)),
    part("steps", field("Steps", controls.steps)),
    part("start", field("Start from", controls.start)),
    part("preset", field("Preset", controls.preset)),
    has_pixels && part("vary", h("label", { class: "xk-check", title: "Transplant grows, mirrors and shades each patch. That assumes that its place and shade do not matter." }, controls.vary, "Vary the patch")),
  ];
  return { node, more, losses: part("losses", losses) };
}
