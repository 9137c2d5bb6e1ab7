"use strict";
const $ = (id) => document.getElementById(id);
const STOPPED = "The demo has stopped. Run “reflectremove demo” again, then try again.";

let photos = []; // each { file, mask, force, result, error }
let shown = 0;
let run = null; // the AbortController of the run in progress
let tasks = [];
const agreed = new Set(); // tasks whose download was allowed

const task = () => tasks[$("task").selectedIndex];

function say(text, button = "", action = clean) {
  $("status").textContent = text;
  Object.assign($("retry"), { textContent: button, hidden: !button, onclick: action });
}

function describe({ result, error }) {
  if (error) return error;
  if (!result) return run ? "waiting" : "not done";
  return result.changed ? "done" : "no reflection found";
}

function render() {
  $("photos").replaceChildren(...photos.map((photo, index) => {
    const item = document.createElement("li");
    const button = item.appendChild(document.createElement("button"));
    button.textContent = `${photo.file.name}: ${describe(photo)}`;
    button.className = photo.error ? "failed" : "";
    button.ariaCurrent = String(index === shown);
    button.onclick = () => { shown = index; render(); };
    return item;
  }));
  const photo = photos[shown] ?? {};
  const ready = photos.filter((x) => x.result).length;
  $("working").hidden = !run;
  $("download").disabled = Boolean(run) || !ready || photos.some((x) => !x.result && !x.error);
  $("download").textContent = ready > 1 ? `Download all ${ready}` : "Download at full size";
  $("viewer").hidden = !photo.before;
  $("force").hidden = photo.result?.changed !== false || Boolean(photo.mask);
  $("clear").hidden = !photo.mask;
  $("brush").hidden = $("strength").disabled = task().enlarges;
  $("after").hidden = !photo.result;
  $("after").style.opacity = task().enlarges ? 1 : $("strength").value / 100;
  if (photo.before) $("before").src = photo.before;
  if (photo.result) $("after").src = photo.result.after;
  drawMask();
}

function forget(photo) {
  if (photo.result) {
    fetch(`results/${photo.result.id}`, { method: "DELETE" }).catch(() => {});
    URL.revokeObjectURL(photo.result.after);
  }
  photo.result = photo.error = null;
}

// The server's last line for one photo; the lines before it move the progress bar.
async function send(photo, signal) {
  const body = new FormData();
  body.set("photo", photo.file);
  body.set("task", task().name);
  if (photo.force) body.set("force", "1");
  if (agreed.has(task().name)) body.set("agreed", "1");
  if (photo.mask && !task().enlarges) body.set("mask", await new Promise((done) => photo.mask.toBlob(done)));
  try {
    await photo.file.slice(0, 1).arrayBuffer();
  } catch {
    return { error: "it is a folder, or has changed since it was chosen" };
  }
  const reply = await fetch("results", { method: "POST", body, signal });
  if (!reply.ok) return { error: reply.statusText.toLowerCase() };
  const reader = reply.body.pipeThrough(new TextDecoderStream()).getReader();
  let state = {}, rest = "";
  for (let part; !(part = await reader.read()).done;) {
    const lines = (rest + part.value).split("\n");
    rest = lines.pop();
    if (!lines.length || signal.aborted) continue;
    state = JSON.parse(lines.at(-1));
    say(state.stage ? `${state.stage}: ${photo.file.name}` : "");
    const share = (photos.indexOf(photo) + state.share) / photos.length;
    if (share) $("progress").value = share; else $("progress").removeAttribute("value");
  }
  if (!state.id) return state.download || state.error ? state : { error: "it failed; the terminal says why" };
  for (const side of ["before", "after"]) {
    const preview = await fetch(`results/${state.id}/${side}`, { signal });
    state[side] = URL.createObjectURL(await preview.blob());
  }
  return state;
}

// Do every photo that has no result. A newer run silences this one.
async function clean() {
  run?.abort();
  const { signal } = (run = new AbortController());
  let ending = [""];
  say("");
  render();
  try {
    for (const photo of photos.filter((x) => !x.result && !x.error)) {
      const state = await send(photo, signal);
      if (signal.aborted) return;
      if (state.download) {
        const agree = () => { agreed.add(task().name); clean(); };
        ending = [`This task first downloads ${state.download}, once.`, "Download and go on", agree];
        break;
      }
      if (state.of_task) {
        ending = [state.error, "Try again"];
        break;
      }
      if (state.id && photo.before) URL.revokeObjectURL(photo.before);
      Object.assign(photo, state.id ? { result: state, before: state.before } : { error: state.error });
      if (photos[shown].error) shown = photos.indexOf(photo);
      render();
    }
  } catch {
    if (signal.aborted) return;
    ending = [STOPPED, "Try again"];
  }
  run = null;
  say(...ending);
  render();
}

function redo(changed) {
  changed.forEach(forget);
  return clean();
}

function choose(files) {
  if (!files.length) return;
  photos.forEach((photo) => { forget(photo); URL.revokeObjectURL(photo.before); });
  photos = [...files].map((file) => ({ file }));
  shown = 0;
  clean();
}

async function download() {
  const body = new FormData();
  body.set("strength", $("strength").value / 100);
  photos.filter((x) => x.result).forEach((x) => body.append("id", x.result.id));
  say("Saving");
  try {
    const reply = await fetch("download", { method: "POST", body });
    if (reply.status === 410) return say("The demo no longer holds these results.", "Make them again", () => redo(photos));
    if (!reply.ok) return say("Saving failed; the terminal says why.");
    const { name, notes } = JSON.parse(reply.headers.get("X-About"));
    const href = URL.createObjectURL(await reply.blob());
    Object.assign(document.createElement("a"), { href, download: name }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    if (!run) say([`Saved ${name}.`, ...notes].join(" "));
  } catch {
    say(STOPPED, "Try again", download);
  }
}

function drawMask() {
  const mask = photos[shown]?.mask;
  Object.assign($("mask"), { width: mask?.width ?? 1, height: mask?.height ?? 1 });
  if (mask) $("mask").getContext("2d").drawImage(mask, 0, 0);
}

const brushing = () => $("brush").ariaPressed === "true" && !task().enlarges;
let stroke = null; // the last point, while the pointer is down

function drag(event) {
  const box = $("mask").getBoundingClientRect();
  const [x, y] = [(event.clientX - box.left) / box.width, (event.clientY - box.top) / box.height];
  if (!brushing()) {
    $("split").value = 100 * x;
    return $("split").oninput();
  }
  const size = { width: $("before").naturalWidth, height: $("before").naturalHeight };
  const mask = (photos[shown].mask ??= Object.assign(document.createElement("canvas"), size));
  const lineWidth = (Math.min(mask.width, mask.height) * $("size").value) / 100;
  const pen = Object.assign(mask.getContext("2d"), { strokeStyle: "white", lineCap: "round", lineWidth });
  const point = [x * mask.width, y * mask.height];
  pen.beginPath();
  pen.moveTo(...(stroke.length ? stroke : point));
  pen.lineTo(point[0] + 0.1, point[1]);
  pen.stroke();
  stroke = point;
  drawMask();
}

$("mask").onpointerdown = (event) => { stroke = []; $("mask").setPointerCapture(event.pointerId); drag(event); };
$("mask").onpointermove = (event) => stroke && drag(event);
$("mask").onlostpointercapture = () => { stroke = null; if (brushing()) redo([photos[shown]]); };
$("brush").onclick = () => {
  $("brush").ariaPressed = String(!brushing());
  $("size-label").hidden = !$("frame").classList.toggle("brushing", brushing());
};
$("clear").onclick = () => { photos[shown].mask = null; redo([photos[shown]]); };
$("force").onclick = () => { photos[shown].force = true; redo([photos[shown]]); };
$("split").oninput = () => $("frame").style.setProperty("--split", `${$("split").value}%`);
$("strength").oninput = () => { $("percent").value = `${$("strength").value}%`; render(); };
$("task").onchange = () => redo(photos);
$("files").onchange = () => { choose($("files").files); $("files").value = ""; };
$("cancel").onclick = () => { run.abort(); run = null; say("Cancelled.", "Go on"); render(); };
$("download").onclick = download;
document.ondragover = (event) => event.preventDefault();
document.ondrop = (event) => { event.preventDefault(); choose(event.dataTransfer.files); };

fetch("tasks").then((reply) => reply.json()).then((list) => {
  tasks = list;
  $("task").append(...tasks.map(({ label, name }) => new Option(label, name)));
});
