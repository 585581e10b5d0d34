// Names come from clients, so everything reaches the page as text nodes.

// `name` is a tag and its classes, as in "span.state.healthy". Children that are null or false are left out.
export function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  node.append(...children.flat().filter((child) => child != null && child !== false));
  return node;
}

// The page's one click handler reads `data`.
export function button(name, text, data) {
  const node = element(name, text);
  Object.assign(node.dataset, data);
  return node;
}

// `columns` maps each heading to its cell's class and content. On a narrow screen, each cell shows its own heading.
export function table(rows, columns) {
  const cell = (row) => ([heading, [kind, content]]) => {
    const node = element(`td.${kind}`, content(row));
    node.dataset.heading = heading;
    return node;
  };
  const entries = Object.entries(columns);
  const head = element("tr", entries.map(([heading, [kind]]) => element(`th.${kind}`, heading)));
  const body = rows.map((row) => element("tr", entries.map(cell(row))));
  return element("table", element("thead", head), element("tbody", body));
}

// Shows `children` in a part of the page, or hides the part if there are none. A part that is being read stays
// as it is, unless the reader has asked for the change.
export function fill(id, children, isAskedFor = false) {
  const part = document.getElementById(id);
  const content = part.querySelector(".content");
  const selection = getSelection();
  const isSelected = !selection.isCollapsed && selection.containsNode(content, true);
  const isHeld = !isAskedFor && (isSelected || content.querySelector("details[open]") !== null);
  part.classList.toggle("held", isHeld);
  if (isHeld) return;
  part.hidden = !children;
  patchChildren(content, element("div", children || []));
}

// Changes only what differs, so that focus and tooltips survive.
function patchChildren(old, fresh) {
  const wanted = [...fresh.childNodes];
  [...old.childNodes].slice(wanted.length).forEach((node) => node.remove());
  wanted.forEach((node, index) => {
    const current = old.childNodes[index];
    if (!current) old.append(node);
    else if (node.hasChildNodes() && current.cloneNode().isEqualNode(node.cloneNode())) patchChildren(current, node);
    else if (!current.isEqualNode(node)) current.replaceWith(node);
  });
}
