// The review controls of duplicates_macros.html, for the web page and the saved report. Choices stay in the browser.
"use strict";

(() => {
  const panel = document.querySelector(".dup-review");
  if (!panel) return;
  const findAll = (selector, root = document) => [...root.querySelectorAll(selector)];
  const findPart = (name) => panel.querySelector(`[data-part="${name}"]`);
  const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
  const storageKey = `ir-engine:duplicates:${panel.dataset.storageKey}`;
  // The last column stops `dedup` from keeping a duplicate of a removed record, which the page shows as removed.
  const CSV_HEADER = "action,id,file,row,text,unlisted_duplicates";
  const GROUPS_PER_PAGE = 10;

  // The choices that differ from the default action, by the record's CSV cells.
  let choices = new Map();
  let isStorageAvailable = true;

  function loadChoices() {
    if (!isStorageAvailable) return;
    try {
      choices = new Map(JSON.parse(localStorage.getItem(storageKey)) ?? []);
    } catch {
      isStorageAvailable = false;
    }
  }

  function updateChoices(applyChange) {
    loadChoices(); // Another tab may have changed them.
    applyChange();
    try {
      if (choices.size) localStorage.setItem(storageKey, JSON.stringify([...choices]));
      else localStorage.removeItem(storageKey);
    } catch {
      isStorageAvailable = false;
    }
    renderChoices();
  }

  const readRecord = (control) => JSON.parse(control.dataset.record);

  function setAction(control, action, original) {
    const { cells, id, defaultAction } = readRecord(control);
    const { group } = control.closest(".dup-group").dataset;
    if (action === defaultAction) choices.delete(cells);
    else choices.set(cells, { action, id, group, original, version: panel.dataset.version });
  }

  function applyButton(button) {
    const control = button.closest("[data-record]");
    const originalControl = control.closest(".dup-pair").querySelector(".dup-kept [data-record]");
    const original = originalControl && readRecord(originalControl).cells;
    if (button.value !== "replace") return setAction(control, button.value, original);
    for (const [cells, choice] of choices) {
      if (choice.original === original && choice.action === "keep") choices.delete(cells);
    }
    setAction(originalControl, "remove", original);
    setAction(control, "keep", original);
  }

  function formatDecisions() {
    const rows = [...choices].map(([cells, { action }]) => `${action},${cells},remove`);
    return `\ufeff${[CSV_HEADER, ...rows].join("\r\n")}\r\n`;
  }

  // A browser renames a repeated download. With an FNV-1a hash in the name, the command never reads older choices.
  function getFileName() {
    let hash = 0x811c9dc5;
    for (const byte of new TextEncoder().encode(formatDecisions())) hash = Math.imul(hash ^ byte, 0x01000193);
    return `decisions-${(hash >>> 0).toString(16).padStart(8, "0")}.csv`;
  }

  const quoteArgument = (text) => (/^[\w~@%+:,./-]+$/.test(text) ? text : `'${text.replaceAll("'", "'\\''")}'`);

  function renderCommand() {
    const command = findPart("command");
    if (!command) return;
    const directory = findPart("directory").value.trim() || ".";
    const decisions = quoteArgument(`${directory.replace(/\/$/, "")}/${getFileName()}`);
    const output = quoteArgument(findPart("output").value.trim() || findPart("output").defaultValue);
    command.textContent = `${command.dataset.prefix} --decisions ${decisions} --clean ${output}`;
  }

  const countKeptChange = (list) => list.reduce((sum, { action }) => sum + (action === "keep" ? 1 : -1), 0);

  function renderGroup(group) {
    for (const control of findAll("[data-record]", group)) {
      const { cells, defaultAction } = readRecord(control);
      const action = choices.get(cells)?.action ?? defaultAction;
      control.closest(".dup-side").dataset.action = action;
      for (const button of findAll("[aria-pressed]", control)) button.ariaPressed = button.value === action;
    }
    const groupChoices = [...choices.values()].filter((choice) => choice.group === group.dataset.group);
    const keptCount = Number(group.dataset.keptCount) + countKeptChange(groupChoices);
    const status = group.querySelector(".dup-status");
    status.textContent = keptCount > 0 ? `${keptCount.toLocaleString("en")} kept` : "Nothing is kept";
    status.classList.toggle("dup-warning", keptCount <= 0);
  }

  function createChoiceItem([cells, { action, id }]) {
    const item = findPart("item").content.cloneNode(true);
    item.querySelector("span").textContent = action === "keep" ? "Keep" : "Remove";
    item.querySelector("bdi").textContent = id;
    item.querySelector("button").addEventListener("click", () => {
      updateChoices(() => choices.delete(cells));
      findPart("download").focus();
    });
    return item;
  }

  function renderChoices() {
    findAll(".dup-group:not([hidden])").forEach(renderGroup);
    const list = [...choices.values()];
    const isOutdated = list.some(({ version }) => version !== panel.dataset.version);
    const removedCount = Number(panel.dataset.removedCount) - countKeptChange(list);
    // The default actions of outdated choices are unknown, and so is the total.
    const total = isOutdated ? "" : `, ${formatCount(removedCount, "document")} to remove`;
    findPart("summary").textContent = formatCount(choices.size, "choice") + total;
    findPart("outdated").hidden = !isOutdated;
    findPart("unsaved").hidden = isStorageAvailable;
    findPart("choices").hidden = !choices.size;
    findPart("list").replaceChildren(...[...choices].map(createChoiceItem));
    renderCommand();
  }

  function downloadDecisions() {
    const href = URL.createObjectURL(new Blob([formatDecisions()], { type: "text/csv" }));
    Object.assign(document.createElement("a"), { href, download: getFileName() }).click();
  }

  // The saved report has no server, so its filter and page are in the URL's fragment.
  function enablePaging(container) {
    const filters = new Map(Object.entries(JSON.parse(container.dataset.filters)));
    const groups = new Map(findAll(".dup-group").map((group) => [Number(group.dataset.number), group]));
    const pager = document.querySelector(".dup-pager");

    function renderPage() {
      const state = new URLSearchParams(location.hash.slice(1));
      const name = filters.has(state.get("show")) ? state.get("show") : "all";
      const numbers = filters.get(name);
      const pageCount = Math.max(1, Math.ceil(numbers.length / GROUPS_PER_PAGE));
      const page = Math.min(Math.max(parseInt(state.get("page")) || 1, 1), pageCount);
      for (const group of groups.values()) group.hidden = true;
      for (const number of numbers.slice((page - 1) * GROUPS_PER_PAGE, page * GROUPS_PER_PAGE)) {
        container.append(Object.assign(groups.get(number), { hidden: false }));
      }
      for (const link of findAll("[data-filter]")) link.ariaCurrent = link.dataset.filter === name;
      pager.querySelector("span").textContent = `Page ${page} of ${pageCount}`;
      Object.assign(pager.querySelector("[rel=prev]"), { hash: `show=${name}&page=${page - 1}`, hidden: page === 1 });
      Object.assign(pager.querySelector("[rel=next]"), { hash: `show=${name}&page=${page + 1}`, hidden: page === pageCount });
    }

    renderPage();
    addEventListener("hashchange", () => {
      renderPage();
      renderChoices();
      document.querySelector(".dup-filters [aria-current=true]").focus();
    });
  }

  function reloadChoices() {
    loadChoices();
    renderChoices();
  }

  addEventListener("click", ({ target }) => {
    const button = target.closest("[data-record] button");
    if (button) updateChoices(() => applyButton(button));
  });
  findPart("download").addEventListener("click", downloadDecisions);
  findPart("reset").addEventListener("click", () => {
    if (confirm(`Discard ${formatCount(choices.size, "choice")}?`)) updateChoices(() => choices.clear());
  });
  panel.addEventListener("input", renderCommand);
  addEventListener("storage", reloadChoices);
  addEventListener("pageshow", reloadChoices); // Back restores a page without running this script again.

  document.documentElement.classList.add("dup-scripted");
  const container = document.querySelector("[data-filters]");
  if (container) enablePaging(container);
  reloadChoices();
})();
