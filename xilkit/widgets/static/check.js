function render({ model, el }) {
  const word = Math.random().toString(36).slice(2);
  const [verdict, summary] = [document.createElement("b"), document.createElement("div")];
  verdict.setAttribute("role", "status");
  verdict.textContent = "Waiting for Python to answer. It does once the other cells have finished.";
  summary.textContent = model.get("summary");
  el.append(verdict, summary);
  model.on("change:echo", () => {
    if (model.get("echo") === word) verdict.textContent = "✓ The browser and Python can talk. The Lab will work.";
  });
  model.send({ word });
}

export default { render };
