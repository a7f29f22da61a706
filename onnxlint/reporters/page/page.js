"use strict";
const ROWS_AT_ONCE = 200;
const FLOW_WIDTH = 70; // percent; the rest is for the gaps and the smallest blocks

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children.filter((child) => child !== null));
  return made;
}

const plural = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

function percent(share) {
  if (share > 0 && share < 0.001) return "<0.1%";
  return `${(share * 100).toFixed(share === 0 || share === 1 ? 0 : 1)}%`;
}

function bytes(count) {
  const step = Math.min(Math.floor(Math.log10(count || 1) / 3), 3);
  return `${Number((count / 1000 ** step).toPrecision(3))} ${["B", "kB", "MB", "GB"][step]}`;
}

const side = (item) => (item.partition === null ? "cpu" : "provider");
const place = (report, item) => (item.partition === null ? "CPU" : `${report.provider} ${item.partition}`);

function summary(report) {
  const figure = (value, label) => element("div", {}, element("b", {}, value), label);
  const { partitions, nodes_on_provider, nodes, compute_share, boundary_bytes } = report.placement;
  return element(
    "div",
    { className: "figures" },
    figure(String(partitions), partitions === 1 ? "partition" : "partitions"),
    figure(percent(compute_share), `of the estimated compute on ${report.provider}`),
    figure(`${nodes_on_provider} of ${nodes}`, `nodes on ${report.provider}`),
    figure(bytes(boundary_bytes), "copied across boundaries in a run"),
  );
}

function flow(report, table) {
  const blocks = report.stages.map((stage, number) => {
    const name = place(report, stage);
    const title = `${name}: ${plural(stage.nodes, "node")}, ${percent(stage.compute_share)} of the compute, takes in ${bytes(stage.input_bytes)}`;
    const label = stage.compute_share >= 0.1 ? `${name}\n${percent(stage.compute_share)}` : "";
    const block = element("button", { className: side(stage), title, ariaLabel: title }, label);
    block.style.flex = `${stage.compute_share} 0 ${stage.compute_share * FLOW_WIDTH}%`;
    block.onclick = () => table.narrow(name, (node) => node.stage === number, block);
    return block;
  });
  const legend = element(
    "p",
    { className: "soft" },
    element("span", { className: "tag provider" }, report.provider),
    " ",
    element("span", { className: "tag cpu" }, "CPU"),
    " in the order in which they run, as wide as their compute. Choose one to see its nodes.",
  );
  return [element("h2", {}, "Flow"), element("div", { className: "flow" }, ...blocks), legend];
}

function causes(report, table) {
  const items = report.causes.map((cause, rank) => {
    const names = new Set(cause.nodes);
    const onclick = () => table.narrow(`cause ${rank + 1}`, (node) => names.has(node.name));
    return element("li", {}, `${cause.message} `, element("button", { className: "link soft", onclick }, "show"));
  });
  return items.length ? [element("h2", {}, "Causes, costliest first"), element("ol", {}, ...items)] : [];
}

function nodeTable(report) {
  const nodes = [...report.nodes, ...report.subgraph_nodes];
  const texts = nodes.map((node) => `${node.op_type} ${node.name} ${node.reason ?? ""}`.toLowerCase());
  const search = element("input", { type: "search", placeholder: "Search names, ops and reasons", ariaLabel: "Search nodes" });
  const onlyCpu = element("input", { type: "checkbox", checked: nodes.some((node) => node.partition === null) });
  const count = element("span", { className: "soft count", role: "status" });
  const clear = element("button", { className: "link", hidden: true });
  const more = element("button", { className: "more" }, "Show more");
  const body = element("tbody", {});
  let keeps = null;
  let pressed = null;
  let matches = [];

  function row(node) {
    const tag = element("span", { className: `tag ${side(node)}` }, place(report, node));
    const name = node.scope ? `${node.name} (in ${node.scope})` : node.name;
    const cells = [tag, node.op_type, name, percent(node.compute_share), node.reason ?? ""];
    return element("tr", {}, ...cells.map((cell) => element("td", {}, cell)));
  }
  function showMore() {
    body.append(...matches.slice(body.rows.length, body.rows.length + ROWS_AT_ONCE).map(row));
    more.hidden = body.rows.length === matches.length;
  }
  function refresh() {
    const words = search.value.toLowerCase().split(/\s+/);
    const isShown = (node, at) =>
      (!onlyCpu.checked || node.partition === null) && (!keeps || keeps(node)) && words.every((word) => texts[at].includes(word));
    matches = nodes.filter(isShown);
    count.textContent = `${matches.length.toLocaleString("en")} of ${plural(nodes.length, "node")}`;
    body.replaceChildren();
    showMore();
  }
  function narrow(label, test, button = null) {
    if (pressed) pressed.ariaPressed = "false";
    if (button) button.ariaPressed = "true";
    [keeps, pressed, onlyCpu.checked, clear.hidden] = [test, button, false, !test];
    clear.textContent = `Only ${label}: show all`;
    refresh();
  }

  more.onclick = showMore;
  onlyCpu.onchange = refresh;
  clear.onclick = () => narrow("", null);
  search.oninput = refresh;
  refresh();
  const heads = ["Runs on", "Op", "Name", "Compute", "Why on the CPU"].map((head) => element("th", {}, head));
  const parts = [
    element("h2", {}, "Nodes"),
    element("div", { className: "controls" }, search, element("label", {}, onlyCpu, " on the CPU"), clear, count),
    element("table", {}, element("thead", {}, element("tr", {}, ...heads)), body),
    more,
  ];
  return { parts, narrow };
}

function section(report) {
  const heading = element("h1", {}, report.path);
  const line = (className, text) => (text ? element("p", { className }, text) : null);
  if (report.error) return element("section", {}, heading, line("bad", report.error));
  const table = nodeTable(report);
  return element(
    "section",
    {},
    heading,
    line("soft", `${report.title}; ${report.evidence}${report.approximate ? `, approximately: ${report.approximate}` : ""}`),
    line("bad", report.failure && `Session creation ${report.outcome === "crash" ? "crashes" : "fails"}: ${report.failure}`),
    summary(report),
    line("", report.alternative),
    ...flow(report, table),
    ...causes(report, table),
    ...table.parts,
  );
}

document.body.append(...JSON.parse(document.getElementById("data").textContent).map(section));
