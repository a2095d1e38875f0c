// Every page works without this file. It adds keyboard shortcuts and the map's tooltips.
"use strict";

const findElement = (selector) => document.querySelector(selector);
const findElements = (selector) => [...document.querySelectorAll(selector)];
const MAX_QUERY_STRING_LENGTH = 3500; // Some servers refuse a request line of over 4,094 bytes.

const getFormFields = (form) => new URLSearchParams(new FormData(form));
const isTooLongForUrl = (fields) => fields.toString().length > MAX_QUERY_STRING_LENGTH;

function enableMapTooltips(map) {
  const tooltip = Object.assign(document.createElement("div"), { className: "tooltip", hidden: true });
  map.append(tooltip);
  for (const title of map.querySelectorAll("title")) {
    title.parentNode.dataset.title = title.textContent; // The native tooltip is slow, and would cover this.
    title.remove();
  }
  const clusterElements = findElements("[data-cluster]");
  addEventListener("pointerover", (event) => {
    const cluster = event.target.closest("[data-cluster]")?.dataset.cluster;
    for (const element of clusterElements) element.classList.toggle("hovered", element.dataset.cluster === cluster);
    map.classList.toggle("has-hover", cluster !== undefined && !map.contains(event.target));
    const point = event.target.closest("[data-title]");
    tooltip.hidden = !point;
    if (!point) return;
    tooltip.textContent = point.dataset.title;
    const [pointBounds, mapBounds] = [point.getBoundingClientRect(), map.getBoundingClientRect()];
    const left = pointBounds.x + pointBounds.width / 2 - mapBounds.x - tooltip.offsetWidth / 2;
    tooltip.style.left = `${Math.max(0, Math.min(left, mapBounds.width - tooltip.offsetWidth))}px`;
    tooltip.style.top = `${pointBounds.y - mapBounds.y - tooltip.offsetHeight - 8}px`;
  });
}

function closeMenus(except) {
  for (const menu of findElements(".menu[open]")) menu.open = menu.contains(except);
}

if (findElement(".map")) enableMapTooltips(findElement(".map"));

addEventListener("click", (event) => closeMenus(event.target));
addEventListener("submit", (event) => {
  event.target.method = isTooLongForUrl(getFormFields(event.target)) ? "post" : "get";
});
addEventListener("keydown", (event) => {
  if (event.key === "Escape") closeMenus(null);
  if (event.key !== "/" || event.ctrlKey || event.metaKey || event.target.matches("input, textarea")) return;
  event.preventDefault();
  const input = findElement("input[type=search]");
  if (!input) return findElement(".brand").click();
  input.focus();
  input.select();
});

findElement("#threshold")?.addEventListener("input", (event) => {
  findElement("output").textContent = event.target.valueAsNumber.toFixed(2);
});

// Going back keeps the results' filters, page and scroll position.
findElement("[data-back]")?.addEventListener("click", (event) => {
  if (history.length > 1 && (history.state?.referrer ?? document.referrer).startsWith(`${findElement(".brand").href}?`)) {
    event.preventDefault();
    history.back();
  }
});
