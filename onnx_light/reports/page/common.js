"use strict";
// What every page's script starts with. Users' text is only ever added as text nodes.

function filled(node, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...children);
  return node;
}
const html = (tag, attributes, ...children) =>
  filled(document.createElement(tag), attributes, children);
const svg = (tag, attributes, ...children) =>
  filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

const digits = (value) => value.toFixed(value >= 99.95 ? 0 : value >= 9.995 ? 1 : 2);
function seconds(value) {
  const units = [[1e-9, "ns"], [1e-6, "µs"], [1e-3, "ms"]];
  const [scale, unit] = units.find(([size]) => value < 999.5 * size) ?? [1, "s"];
  return `${digits(value / scale)} ${unit}`;
}

