// The line to Python. Each command has an id, which comes back in `_answered` once it has been carried out.
const PATIENCE = 400; // ms before a command counts as waiting

function makeLink(model) {
  let pending = [];
  const listeners = [];
  const tell = () => listeners.forEach((listener) => listener());
  model.on("change:_answered", () => {
    pending = pending.slice(pending.findIndex((each) => each.id === model.get("_answered")) + 1);
    tell();
  });
  return {
    send(message) {
      if (isGone(model)) return;
      const id = Math.random().toString(36).slice(2);
      pending.push({ id, command: message.command, at: Date.now() });
      model.send({ ...message, id });
      setTimeout(tell, PATIENCE + 20);
    },
    awaits: (...commands) => pending.some((each) => commands.includes(each.command)),
    isSlow: () => pending.some((each) => Date.now() - each.at > PATIENCE),
    onchange: (listener) => listeners.push(listener),
  };
}

// JupyterLab's one-key shortcuts must stay out of a widget, or B would add a cell. Ctrl+S and Shift+Enter must not.
function keepPlainKeys(root) {
  function decide(event) {
    const theirs = event.ctrlKey || event.metaKey || event.altKey || (event.shiftKey && event.key === "Enter");
    root.toggleAttribute("data-lm-suppress-shortcuts", !theirs || event.key.toLowerCase() === "z");
  }
  window.addEventListener("keydown", decide, true); // before JupyterLab's own listener
  root.addEventListener("keydown", (event) => {
    if (event.key !== "Escape") return;
    event.target.blur();
    root.parentElement.closest(".jp-Cell[tabindex], .jp-Notebook")?.focus({ preventScroll: true });
  });
  return () => window.removeEventListener("keydown", decide, true);
}

// After a restart the widget is still on the page, and could keep nothing. So it says so, and takes no more input.
function watchKernel(model, root, text) {
  const notice = h("div", { class: "xk-gone", role: "alert", style: "padding:6px 8px;border:2px solid #d55e00;border-radius:6px;font-weight:600" }, text);
  function check() {
    const gone = isGone(model) || Boolean(root.closest(".jupyter-widgets-disconnected"));
    root.inert = gone;
    root.style.opacity = gone ? 0.35 : "";
    if (!gone) notice.remove();
    else if (!notice.isConnected) root.before(notice);
  }
  const timer = setInterval(check, 250);
  return () => clearInterval(timer);
}

// JupyterLab tells a widget nothing of a restart, but its kernel then no longer knows the widget's channel.
function isGone(model) {
  const kernel = model.widget_manager?.kernel;
  return kernel === null || kernel?.hasComm?.(model.get("_channel")) === false;
}
