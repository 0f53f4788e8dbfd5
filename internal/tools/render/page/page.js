// Drawing and interaction. Text from the model only ever goes through textContent.

const PORT = -1, MOST_RESULTS = 100;
const $ = (id) => document.getElementById(id);
const nodes = view.nodes ?? [], edges = view.edges ?? [], folds = view.folds ?? [];
const camera = { x: 0, y: 0, scale: 1 };
const hasInput = new Set(edges.map((edge) => edge.to));
let boxOf = [], links = [], bounds, selected = -1, matches = [];

nodes.forEach((node, index) => {
  node.index = index;
  node.text = [node.name, node.op, ...(node.details ?? []).map((d) => d.text)].join("\n").toLowerCase();
});
for (const fold of folds) {
  fold.open = view.unfold;
  for (const i of fold.members) nodes[i].fold = fold;
}

function add(parent, tag, attributes = {}, text = "") {
  const element = document.createElementNS(parent.namespaceURI, tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  element.textContent = text;
  return parent.appendChild(element);
}

const tail = (text, most) => (text.length > most ? "…" + text.slice(1 - most) : text);

// visibleBoxes makes a box for each closed fold and each other node, inputs first and outputs last.
function visibleBoxes() {
  const inputs = [], inner = [], outputs = [];
  boxOf = [];
  for (const node of nodes) {
    const fold = node.fold;
    if (fold && !fold.open) {
      if (node.index !== fold.members[0]) continue;
      inner.push({ fold, band: fold.region === PORT ? fold : fold.region });
      for (const i of fold.members) boxOf[i] = inner.at(-1);
      continue;
    }
    const list = node.region !== PORT ? inner : hasInput.has(node.index) ? outputs : inputs;
    list.push((boxOf[node.index] = { node, band: list === inner ? node.region : list }));
  }
  return [...inputs, ...inner, ...outputs].map((box, id) => Object.assign(box, { id }));
}

function draw() {
  const boxes = visibleBoxes();
  const distinct = new Map();
  for (const edge of edges) {
    const from = boxOf[edge.from], to = boxOf[edge.to];
    if (from !== to) distinct.set(`${from.id} ${to.id}`, { from, to, edge });
  }
  links = [...distinct.values()];
  const bands = layOut(boxes, links);
  bounds = extent(boxes);
  $("scene").replaceChildren();
  bands.filter((band) => typeof band.key === "number").forEach(drawRegion);
  links.forEach(drawLink);
  boxes.forEach(drawBox);
  drawSeamLabels();
  $("fold").hidden = !folds.length;
  $("fold").textContent = folds.some((fold) => fold.open) ? "Fold layers" : "Unfold all";
  highlight();
}

function extent(boxes) {
  const e = { left: -BOX_WIDTH, right: BOX_WIDTH, top: boxes[0]?.y ?? 0, bottom: 0 };
  for (const { x, y } of boxes) {
    e.left = Math.min(e.left, x - BOX_WIDTH / 2);
    e.right = Math.max(e.right, x + BOX_WIDTH / 2);
    e.top = Math.min(e.top, y - BOX_HEIGHT / 2);
    e.bottom = Math.max(e.bottom, y + BOX_HEIGHT / 2);
  }
  return e;
}

function drawRegion(band) {
  const region = view.regions[band.key], { top, bottom } = extent(band.boxes);
  const group = add($("scene"), "g", { class: "region device" + region.device });
  const x = bounds.left - 40;
  add(group, "rect", { x, y: top - 28, width: bounds.right + 40 - x, height: bottom - top + 40, rx: 10 });
  add(group, "text", { x: x + 10, y: top - 11 }, region.label);
}

function drawLink(link) {
  let [x0, y0] = link.points[0], d = `M${x0} ${y0}`;
  for (const [x, y] of link.points.slice(1)) {
    d += `C${x0} ${(y0 + y) / 2} ${x} ${(y0 + y) / 2} ${x} ${y}`;
    [x0, y0] = [x, y];
  }
  link.element = add($("scene"), "path", { d, class: `edge${link.edge.seam ? " seam" : ""}${link.far ? " far" : ""}` });
  add(link.element, "title", {}, link.edge.tensor);
}

// A seam is labelled once, under the box that makes the tensor.
function drawSeamLabels() {
  const labelled = new Set();
  for (const { from, edge } of links) {
    if (!edge.seam || labelled.has(from)) continue;
    labelled.add(from);
    add($("scene"), "text", { x: from.x + 8, y: from.y + BOX_HEIGHT / 2 + 14 + (from.laneEnd === from.row + 1 ? 12 : 0), class: "seam-label" }, edge.seam);
  }
}

function drawBox(box) {
  const { node, fold } = box;
  const group = add($("scene"), "g", { class: fold ? "box folded" : "box", transform: `translate(${box.x} ${box.y})` });
  add(group, "rect", {
    x: -BOX_WIDTH / 2, y: -BOX_HEIGHT / 2, width: BOX_WIDTH, height: BOX_HEIGHT,
    rx: node?.region === PORT ? BOX_HEIGHT / 2 : 6, fill: fold ? fold.fill : view.fills[node.index],
  });
  add(group, "text", { y: -3, class: "op" }, tail(fold ? fold.label : node.op, 22));
  add(group, "text", { y: 11 }, fold ? fold.note.split(",")[0] : tail(node.name, 28));
  add(group, "title", {}, fold ? fold.note : facts(node).map((d) => `${d.label}: ${d.text}`).join("\n"));
  group.addEventListener("click", () => (fold ? reveal(fold.members[0]) : select(node.index)));
  box.element = group;
}

function facts(node) {
  const region = node.region === PORT ? [] : [{ label: "Region", text: view.regions[node.region].label }];
  return [{ label: "Op", text: node.op }, { label: "Type", text: node.type }, ...region, ...(node.details ?? [])];
}

function highlight() {
  for (const element of $("scene").querySelectorAll(".match, .selected")) element.classList.remove("match", "selected");
  if ($("search").value.trim()) for (const node of matches) boxOf[node.index].element.classList.add("match");
  const box = boxOf[selected];
  box?.element.classList.add("selected");
  for (const link of links) if (link.from === box || link.to === box) link.element.classList.add("selected");
}

function select(index) {
  selected = index;
  $("details").replaceChildren();
  add($("details"), "h2", {}, nodes[index].name);
  const list = add($("details"), "dl");
  const seams = edges.filter((edge) => edge.seam && (edge.from === index || edge.to === index));
  const crossing = [...new Set(seams.map((edge) => `${edge.tensor}: ${edge.seam}`))].join("\n");
  for (const { label, text } of [...facts(nodes[index]), { label: "Seams", text: crossing }]) {
    if (!text) continue;
    add(list, "dt", {}, label);
    add(list, "dd", {}, text);
  }
  highlight();
}

// reveal opens the fold that hides a node, selects the node and centres it.
function reveal(index) {
  const fold = nodes[index].fold;
  if (fold && !fold.open) {
    fold.open = true;
    draw();
  }
  select(index);
  lookAt(boxOf[index].x, boxOf[index].y, Math.max(camera.scale, 0.8));
}

// With nothing typed, the list holds the blockers.
function search() {
  const query = $("search").value.trim().toLowerCase();
  matches = nodes.filter((node) => (query ? node.text.includes(query) : node.flagged));
  const shown = matches.length > MOST_RESULTS ? `, the first ${MOST_RESULTS} listed` : "";
  $("found").textContent = query ? `${matches.length} found${shown}` : `Blockers and hazards: ${matches.length || "none"}${shown}`;
  $("results").replaceChildren();
  for (const node of matches.slice(0, MOST_RESULTS)) {
    add(add($("results"), "li"), "button", {}, `${node.name} (${node.op})`).addEventListener("click", () => reveal(node.index));
  }
  highlight();
}

function move(dx, dy) {
  camera.x += dx;
  camera.y += dy;
  $("scene").setAttribute("transform", `translate(${camera.x} ${camera.y}) scale(${camera.scale})`);
}

function lookAt(x, y, scale) {
  Object.assign(camera, { x: -x * scale, y: -y * scale, scale });
  move($("canvas").clientWidth / 2, $("canvas").clientHeight / 2);
}

function zoom(factor, x = $("canvas").clientWidth / 2, y = $("canvas").clientHeight / 2) {
  factor = Math.min(factor, 4 / camera.scale);
  camera.scale *= factor;
  move((camera.x - x) * (factor - 1), (camera.y - y) * (factor - 1));
}

// fit shows the whole graph, or its top if the whole would be smaller than leastScale.
function fit(leastScale) {
  const { clientWidth, clientHeight } = $("canvas"), margin = 60;
  const wide = clientWidth / (bounds.right - bounds.left + 2 * margin);
  const scale = Math.min(1.2, wide, Math.max(leastScale, clientHeight / (bounds.bottom - bounds.top + margin)));
  const middle = Math.min((bounds.top + bounds.bottom) / 2, bounds.top + (clientHeight / scale - margin) / 2);
  lookAt((bounds.left + bounds.right) / 2, middle, scale);
}

$("canvas").addEventListener("wheel", (event) => {
  event.preventDefault();
  const { left, top } = $("canvas").getBoundingClientRect();
  if (event.ctrlKey || event.metaKey) zoom(Math.exp(-event.deltaY / 300), event.clientX - left, event.clientY - top);
  else move(-event.deltaX, -event.deltaY);
}, { passive: false });
$("canvas").addEventListener("pointermove", (event) => {
  if (event.buttons & 1) move(event.movementX, event.movementY);
});
$("search").addEventListener("input", search);
$("search").addEventListener("keydown", (event) => {
  if (event.key === "Enter" && matches.length) reveal((matches.find((node) => node.index > selected) ?? matches[0]).index);
});
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target === $("search")) return;
  event.preventDefault();
  $("search").focus();
});
$("zoom-in").addEventListener("click", () => zoom(1.25));
$("zoom-out").addEventListener("click", () => zoom(0.8));
$("fit").addEventListener("click", () => fit(0));
$("fold").addEventListener("click", () => {
  const open = !folds.some((fold) => fold.open);
  for (const fold of folds) fold.open = open;
  draw();
  fit(0.8);
});

draw();
search();
fit(0.8);
