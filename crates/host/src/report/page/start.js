// Unpacks the library and the numbers, and draws the sections that the run has.

function bytesOf(base64) {
  const text = atob(base64), bytes = new Uint8Array(text.length);
  for (let nth = 0; nth < text.length; nth += 1) bytes[nth] = text.charCodeAt(nth);
  return bytes;
}

/** The reverse of `packed` in packed.rs. */
function unpack(_, value) {
  if (typeof value?.codes !== "string") return value;
  const view = new DataView(bytesOf(value.codes).buffer);
  return range(view.byteLength / 2).map((nth) => {
    const code = view.getUint16(2 * nth, true), number = value.low + code * value.step;
    return code === 0xffff ? NaN : value.log ? Math.exp(number) : number;
  });
}

async function loadPlotly() {
  const packed = new Blob([bytesOf(document.getElementById("plotly").textContent)]);
  const textContent = await new Response(packed.stream().pipeThrough(new DecompressionStream("gzip"))).text();
  element(document.head, "script", { textContent });
}

function searchTable() {
  const rows = [...document.querySelectorAll("#summary tbody tr")], caption = document.querySelector("#summary .caption");
  if (!caption?.textContent) return;
  const box = Object.assign(document.createElement("input"), { type: "search", placeholder: "Find a quantity", ariaLabel: "Find a quantity" });
  box.oninput = () => rows.forEach((row) => (row.hidden = !row.cells[0].textContent.toLowerCase().includes(box.value.trim().toLowerCase())));
  caption.after(box);
}

const run = JSON.parse(document.getElementById("figures").textContent, unpack);
searchTable();
later(loadPlotly);
target.first?.(run);
if (run.sampled?.quantities.length) quantities(run);
target.afterQuantities?.(run);
runHistory(run);
if (run.ladder) ladder(run);
