// Sends the chosen bill to the server, and shows the comparison that it draws.

import { parse, Refusal } from "./api.js";

const MOST_BYTES = 100 * 2 ** 20;

const form = document.querySelector("form#reconcile");
const result = document.querySelector("#reconciliation");
const problem = form.querySelector(".problem");

// Excel's "Unicode text" is UTF-16 with a byte order mark.
async function read(file) {
  const bytes = new Uint8Array(await file.arrayBuffer());
  const encoding = { "255,254": "utf-16le", "254,255": "utf-16be" }[bytes.slice(0, 2).join()];
  return { name: file.name, text: new TextDecoder(encoding).decode(bytes) };
}

async function compare() {
  const { files, provider, tolerance } = form.elements;
  const chosen = [...files.files];
  if (chosen.reduce((sum, file) => sum + file.size, 0) > MOST_BYTES) {
    throw new Refusal("the files hold more than the limit of 100 MiB; take fewer days");
  }
  const body = JSON.stringify({
    provider: provider.value,
    tolerance: tolerance.valueAsNumber,
    files: await Promise.all(chosen.map(read)),
  });
  const reply = await fetch("/reconcile/report", { method: "POST", body });
  if (reply.status === 401) throw new Refusal("your login has ended; reload the page");
  if (!reply.ok) throw new Refusal((await reply.json()).error.message.replaceAll("`", ""));
  return parse(await reply.text()).body.childNodes;
}

form.addEventListener("submit", async (event) => {
  event.preventDefault();
  if (form.ariaBusy) return;
  form.ariaBusy = "true";
  problem.textContent = "";
  result.replaceChildren();
  try {
    result.replaceChildren(...(await compare()));
    result.focus();
  } catch (error) {
    problem.textContent =
      error instanceof Refusal ? error.message : "no answer came; choose the files and try again";
  } finally {
    form.ariaBusy = null;
  }
});
