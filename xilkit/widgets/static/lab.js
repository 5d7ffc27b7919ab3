// The Lab's five panels. Each builds its nodes once, and draws again when one of Python's values changes.
const noun = (get) => (get("setup").kind === "text" ? "Text" : "Image");

function selectPanel({ get, watch, send }) {
  const selector = h("select", { onchange: () => send("select", selector.value) }, get("setup").selectors.map((name) => option(name)));
  const turn = (by) => send("select", get("strip").selector, get("strip").page + by);
  const [images, rounds] = [h("div", { class: "xk-strip" }), h("div", { class: "xk-rounds" })];
  watch(["strip", "marks", "thumbnails", "predictions"], (strip, marks, urls, predictions) => {
    selector.value = strip.selector;
    refill(images, strip.images.map(({ index, label, mark, url = urls[index], prediction = predictions[index] }) => {
      const about = `${noun(get)} ${index}: label ${label}, predicted ${prediction}${mark && `, ${mark}`}`;
      return button(
        [
          get("setup").kind === "text" ? h("span", {}, url) : h("img", { src: url, alt: "" }),
          mark && h("b", { class: `xk-${mark}` }, mark === "painted" ? "✓" : "sim"),
          h("small", { class: label !== prediction && "xk-mistake" }, h("span", {}, `${label} `), h("span", {}, `→ ${prediction}`)),
        ],
        () => send("show", index),
        {
          "data-key": index,
          "aria-pressed": String(index === marks.index),
          title: about,
          "aria-label": about,
        },
      );
    }));
    const earlier = strip.rounds.map((each) => h("div", {}, `Round ${each.round}: ${each.feedback} → ${percent(each.accuracy)}`));
    const isNew = !strip.rounds.some((each) => each.round === strip.round);
    rounds.replaceChildren(...(isNew ? [h("b", {}, `Round ${strip.round}: ${strip.feedback}`)] : []), ...earlier.reverse());
  });
  const pages = [button("‹", () => turn(-1), { "aria-label": "Previous page" }), button("›", () => turn(1), { "aria-label": "Next page" })];
  return panel("1", "Select", h("div", { class: "xk-line" }, field("Selector", selector), pages), images, h("small", {}, "label → prediction"), rounds);
}

function explainPanel({ get, watch, send }, painter) {
  const { explainers, kind } = get("setup");
  const explainer = h("select", { onchange: () => send("explain_with", explainer.value) }, explainers.map((name) => option(name)));
  const showMap = h("input", { type: "checkbox", checked: true, onchange: () => draw(get("picture")) });
  const [image, caption, scale] = [h("img", { alt: "" }), h("small"), h("span")];
  function draw(picture) {
    explainer.value = picture.explainer;
    if (kind === "text") painter.write(picture, showMap.checked);
    else image.src = showMap.checked ? picture.url : picture.plain;
    const whose = get("table").rows.find((row) => row.id === picture.viewed)?.name ?? "the model in training";
    caption.textContent = `${noun(get)} ${picture.index} · ${whose} says ${picture.prediction}`;
    caption.title = picture.file;
    scale.textContent = picture.scale;
  }
  watch(["picture"], draw);
  const zoom = kind === "text" ? { frame: painter.canvas } : makeZoom(get("setup"), image, painter);
  const key = [h("i", { class: "xk-positive" }), "positive", h("i", { class: "xk-negative" }), "negative", scale];
  return panel(
    "2",
    "Explain",
    h("div", { class: "xk-line" }, field("Explainer", explainer), h("label", { class: "xk-check" }, showMap, "map"), kind === "photo" && zoom.buttons),
    zoom.frame,
    h("small", { class: "xk-scale" }, key),
    caption,
  );
}

function obtainPanel({ get, watch, send }) {
  const { width, height, classes, has_teacher, teacher, kind } = get("setup");
  const source = teacher === "simulated" ? "Simulated teacher" : `${teacher[0].toUpperCase()}${teacher.slice(1)} masks`;
  const index = () => get("marks").index;
  const ink = toggles([["wrong", "Ignore this", "I"], ["right", "Look here", "L"], ["erase", "Eraser", "E"]], get("setup").named[0] === "Rationales" ? "right" : "wrong");
  const tool = toggles([["brush", "Brush", "B"], ["rectangle", "Rectangle", "R"], ["fill", "Fill", "F"]], "brush", () => {
    [sizeField.hidden, reachField.hidden] = [tool.value === "fill", tool.value !== "fill"];
    painter.draw();
  });
  const unit = Math.max(1, Math.round(Math.max(width, height) / 28));
  const size = h("input", { type: "range", min: 1, max: 8 * unit, value: 3 * unit });
  const reach = h("input", { type: "range", min: 2, max: 50, value: get("setup").reach, title: "How unlike a colour may be, and still be filled" });
  const [sizeField, reachField] = [field("Size", size), field("Reach", reach)];
  reachField.hidden = true;
  const state = h("small", { class: "xk-state", role: "status" });
  const painter = (kind === "text" ? makeReader : makePainter)({
    width,
    height,
    ink: () => ink.value,
    tool: () => tool.value,
    size: () => Number(size.value),
    photo: kind === "photo",
    onstroke: ({ id, index, ink, pixels, fill }) => {
      if (fill) send("fill", id, index, ink, fill[1], fill[0], Number(reach.value));
      else send("paint", id, index, ink, [...pixels]);
      describe(get("marks"));
    },
  });
  const annotate = () => send("annotate", index(), label.value === "" ? null : Number(label.value), Number(certainty.value));
  const label = h("select", { onchange: annotate }, option("", "?"), classes.map((name, number) => option(number, name)));
  const certainty = h("input", { type: "range", min: 0, max: 1, step: 0.05, onchange: annotate });
  const undo = button("Undo", () => send("undo"), { title: "Key: Z" });
  function describe(marks) {
    const count = (digit) => marks.mask.split(digit).length - 1;
    const amount = (n) => `${n} ${kind !== "text" ? "px" : n > 1 ? "sentences" : "sentence"}`;
    const pixels = [count("1") && `${amount(count("1"))} to ignore`, count("2") && `${amount(count("2"))} to look at`].filter(Boolean);
    const text = `${marks.simulated ? `${source}: ` : ""}${pixels.join(", ")}`;
    state.textContent = painter.waiting() ? "Waiting for Python…" : pixels.length ? text : kind === "text" ? "Click a sentence." : "Paint on the picture.";
  }
  watch(["marks"], (marks) => {
    painter.show(marks);
    [label.value, certainty.value, undo.disabled] = [marks.label ?? "", marks.certainty, !marks.can_undo];
    certainty.title = percent(100 * marks.certainty, 0);
    describe(marks);
  });

  function neighbour(by) {
    const all = get("strip").images.map((image) => image.index);
    send("show", all.at((all.indexOf(index()) + by) % all.length));
  }
  const keys = {
    i: () => ink.set("wrong"),
    l: () => ink.set("right"),
    e: () => ink.set("erase"),
    b: () => tool.set("brush"),
    r: () => tool.set("rectangle"),
    f: () => tool.set("fill"),
    z: () => send("undo"),
    n: () => neighbour(1),
    p: () => neighbour(-1),
    "+": () => (tool.value === "fill" ? reach : size).stepUp(),
    "-": () => (tool.value === "fill" ? reach : size).stepDown(),
  };
  painter.canvas.onkeydown = (event) => {
    const key = event.key.toLowerCase();
    if (event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z")) return;
    if (keys[key]) keys[key]();
    else if (!painter.press(event.key, event.shiftKey)) return;
    painter.draw();
    event.preventDefault();
    event.stopPropagation();
  };
  const node = panel(
    "3",
    "Obtain",
    ink.node,
    ...(kind === "text" ? [] : [tool.node, sizeField, reachField]),
    h("div", { class: "xk-toggles" }, undo, button("Clear", () => send("clear", index()))),
    field("Label", label),
    field("Certainty", certainty),
    has_teacher && button(source, () => send("simulate", index()), { title: "Fill in the masks that come with this example" }),
    state,
    h("small", { title: "Also I, L, E: inks. B, R, F: tools. +, −: size. P: previous image." }, "Keys: arrows, space, N next, Z undo"),
  );
  return { node, painter };
}

function revisePanel({ get, watch, send }) {
  const { named, pairs, advice, starts, steps: defaultSteps } = get("setup");
  const choices = () => [named.map((name) => option(name)), h("optgroup", { label: "Explainer × penalty" }, pairs.map((name) => option(name)))];
  const hint = h("small", { class: "xk-advice" }, advice[named[0]]);
  const strategy = h("select", { onchange: () => (hint.textContent = advice[strategy.value] ?? "") }, ...choices());
  const second = h("select", {}, option("", "nothing"), ...choices());
  const strength = h("input", { placeholder: "auto", inputmode: "decimal" });
  const steps = h("input", { value: defaultSteps, inputmode: "numeric" });
  const start = h("select", {}, Object.entries(starts).map(([name, text]) => option(name, text)));
  const begin = () => send("begin", [strategy.value, second.value].filter(Boolean), strength.value, start.value, steps.value);
  const [train, stop] = [button("Train", begin, { class: "xk-primary" }), button("Stop", () => send("stop"))];
  const [status, bar, charts] = [h("small", { class: "xk-status" }), h("i"), h("div", { class: "xk-charts" })];
  status.setAttribute("role", "status");
  watch(["progress"], (progress) => {
    [train.disabled, stop.disabled, status.textContent] = [progress.training, !progress.training, progress.status];
    status.setAttribute("aria-live", progress.busy ? "off" : "polite"); // or every step would be read aloud
    bar.style.width = `${progress.training ? (100 * progress.steps) / progress.total : 0}%`;
    charts.replaceChildren(...curves(progress));
  });
  return panel(
    "4",
    "Revise",
    h("div", { class: "xk-line" }, field("Strategy", strategy), field("plus", second)),
    hint,
    h("div", { class: "xk-line" }, field("Strength λ", strength), field("Steps", steps)),
    field("Start from", start),
    h("div", { class: "xk-line" }, train, stop, status),
    h("div", { class: "xk-progress" }, bar),
    charts,
  );
}

function comparePanel({ model, get, watch, send }) {
  const [body, file] = [h("tbody"), h("small", { class: "xk-file" })];
  let drawn = [];
  watch(["table", "picture"], (table, { viewed }) => {
    if (drawn[0] !== table || drawn[1] !== viewed) refill(body, table.rows.map((row) => compareRow(row, get("setup"), viewed, send)));
    drawn = [table, viewed];
  });
  watch(["status"], (status) => (file.textContent = status.file));
  let asked = false; // another view of this Lab gets the message too
  model.on("msg:custom", (message) => {
    if (asked) offerDownload(message);
    asked = false;
  });
  const download = () => {
    asked = true;
    send("download");
  };
  const chooser = h("input", { type: "file", hidden: true, onchange: () => upload(chooser.files[0], send).then(() => (chooser.value = "")) });
  const node = panel("5", "Compare", h("div", { class: "xk-scroll" }, h("table", {}, h("thead", {}, compareHead(get("setup"))), body)));
  const about = "Paste what you painted onto test images of other classes. A run that was trained on these masks has seen them.";
  if (!get("setup").has_shortcut) node.firstChild.append(button("Paste test", () => send("paste"), { title: about }));
  node.firstChild.append(file, button("Download", download), button("Load", () => chooser.click()), chooser);
  return node;
}

// Python works only when asked. Each answer carries the next tick's number, and a timer repeats a lost one.
function keepTicking({ get, watch, send }, el) {
  let sent = { tick: -1, at: 0 };
  function tick() {
    const progress = get("progress");
    if (!progress.busy || (progress.tick === sent.tick && Date.now() - sent.at < 3000)) return;
    sent = { tick: progress.tick, at: Date.now() };
    send("tick", progress.tick);
  }
  watch(["progress"], tick);
  const timer = setInterval(() => el.isConnected && tick(), 1000);
  return () => clearInterval(timer);
}

function render({ model, el }) {
  const get = (name) => model.get(`_${name}`);
  const send = (command, ...rest) => model.send({ command, arguments: rest });
  function watch(names, draw) {
    const redraw = () => draw(...names.map(get));
    for (const name of names) model.on(`change:_${name}`, redraw);
    redraw();
  }
  const lab = { model, get, watch, send };
  const notice = h("div", { class: "xk-notice", role: "alert" });
  watch(["status"], (status) => {
    notice.replaceChildren(...(status.notice ? [h("span", {}, status.notice), button("OK", () => send("dismiss"))] : []));
  });
  const obtain = obtainPanel(lab);
  const steps = h("div", { class: "xk-steps" }, selectPanel(lab), explainPanel(lab, obtain.painter), obtain.node, revisePanel(lab));
  // The attribute keeps JupyterLab's one-key shortcuts out of the Lab.
  el.append(h("div", { class: `xk-lab xk-${get("setup").kind}`, "data-lm-suppress-shortcuts": "true" }, steps, notice, comparePanel(lab)));
  return keepTicking(lab, el);
}

export default { render };
