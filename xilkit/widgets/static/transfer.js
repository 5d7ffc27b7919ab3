// Files go through the widget's own messages, since ipywidgets' FileUpload loses them on Colab.
const PIECE = 600_000;

function offerDownload({ name, data }) {
  const bytes = Uint8Array.from(atob(data), (letter) => letter.charCodeAt(0));
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  h("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

async function upload(file, send) {
  if (file.size > 2e9) return send("upload", file.name, 0, file.size, ""); // Python says why not
  for (let offset = 0; offset < Math.max(file.size, 1); offset += PIECE) {
    const bytes = new Uint8Array(await file.slice(offset, offset + PIECE).arrayBuffer());
    send("upload", file.name, offset, file.size, btoa(Array.from(bytes, (byte) => String.fromCharCode(byte)).join("")));
  }
}
