// The search page: updates the results in place, and keeps the history and the keyboard focus consistent with them.
// Each history entry stores its query string, since a pasted text can be too long for the URL.
"use strict";

(() => {
  const form = findElement("#search");
  const input = form.elements.q;
  const pagePath = new URL(form.action).pathname;
  let renderedQueryString = new URLSearchParams(location.search).toString();
  let isTyping = false; // Whether the current history entry belongs to an unfinished run of typing.
  let plainText = null; // The text that is searched as plain words, for as long as the input has most of it.
  let isPlainPaste = false;
  let isRequestPending = false;
  let nextUpdate = null;

  const findByKey = (key, root = document) =>
    [...root.querySelectorAll("[data-key]:not([tabindex='-1'])")].find((element) => element.dataset.key === key);

  function announce(message) {
    findElement("#announced").textContent = message;
  }

  async function fetchPage(fields) {
    const options = { headers: { "X-Typing": "1" }, cache: "no-store" };
    const response = await (isTooLongForUrl(fields)
      ? fetch(pagePath, { ...options, method: "POST", body: fields })
      : fetch(`${pagePath}?${fields}`, options));
    return new DOMParser().parseFromString(await response.text(), "text/html");
  }

  // One request at a time: of the updates requested meanwhile, only the last is run.
  async function requestUpdate(fields, render) {
    nextUpdate = { fields, render };
    if (isRequestPending) return;
    isRequestPending = true;
    while (nextUpdate) {
      const update = nextUpdate;
      nextUpdate = null;
      const page = await fetchPage(update.fields).catch(() => null);
      if (page?.querySelector("#live")) update.render(page, update.fields);
      else showWarning(page?.querySelector("main p")?.textContent ?? "The server does not answer. Is it still running?");
    }
    isRequestPending = false;
  }

  function showWarning(message) {
    const notice = Object.assign(document.createElement("p"), { className: "notice", textContent: message });
    findElement("#live").replaceChildren(...findElements("#live > input"), notice);
    announce(message);
  }

  function showResults(page, fields) {
    const openKeys = findElements("#narrow details[open]").map((element) => element.dataset.key);
    findElement("#live").replaceWith(page.querySelector("#live"));
    for (const key of openKeys) findByKey(key)?.setAttribute("open", "");
    renderedQueryString = fields.toString();
    document.title = page.title;
    announce(findElement("[data-announce]")?.textContent ?? "");
  }

  function showQuery(fields) {
    input.value = (fields.get("q") ?? "").replace(/[\r\n]+/g, " ");
    plainText = "plain" in findElement("#live").dataset ? input.value : null;
  }

  function saveScrollPosition() {
    history.replaceState({ ...history.state, scrollY }, "");
  }

  function saveHistoryEntry(fields, replacesEntry) {
    const queryString = fields.toString();
    const url = isTooLongForUrl(fields) ? `${pagePath}?pasted=1` : pagePath + (queryString && `?${queryString}`);
    const isNew = !replacesEntry && queryString !== renderedQueryString;
    if (isNew) saveScrollPosition();
    history[isNew ? "pushState" : "replaceState"]({ queryString }, "", url);
  }

  function restoreHistoryEntry() {
    const state = history.state;
    const fields = new URLSearchParams(state?.queryString ?? location.search);
    isTyping = false;
    if (fields.toString() === renderedQueryString && !isRequestPending) return showQuery(fields);
    requestUpdate(fields, (page) => {
      showResults(page, fields);
      showQuery(fields);
      scrollTo(0, state?.scrollY ?? 0);
    });
  }

  // A run of typing makes one entry in the history.
  function searchTypedText(endsRun = false) {
    const fields = getFormFields(form);
    if (!input.value) fields.delete("q");
    requestUpdate(fields, (page) => {
      saveHistoryEntry(fields, isTyping);
      isTyping = !endsRun;
      showResults(page, fields);
    });
  }

  function focusElement(element, options) {
    if (!element.matches("a, button, input, summary")) element.tabIndex = -1;
    element.focus(options);
  }

  // Applies a choice, and focuses the control that made it, or else the results.
  function applyChoice(fields, control, isPointer) {
    const key = control.dataset.key ?? (control.rel || control.closest("details")?.firstElementChild.dataset.key);
    requestUpdate(fields, (page) => {
      saveHistoryEntry(fields, false);
      isTyping = false;
      showResults(page, fields);
      showQuery(fields);
      const pagerLink = control.rel && (findElement(`.pager [rel=${control.rel}]`) ?? findElement(".pager a"));
      const target = pagerLink || findByKey(key) || findElement("#results") || input;
      if (isPointer && pagerLink) scrollTo(0, 0);
      target.closest("details.more")?.setAttribute("open", "");
      focusElement(target, { preventScroll: isPointer && Boolean(pagerLink) });
    });
  }

  // Only the values are replaced, so that the input keeps its caret and any unfinished composition.
  function searchFacetValues(facetInput) {
    const key = `values:${facetInput.form.elements.facet_field.value}`;
    requestUpdate(getFormFields(facetInput.form), (page) => findByKey(key)?.replaceWith(findByKey(key, page) ?? ""));
  }

  function postFields(action, fields) {
    const postForm = Object.assign(document.createElement("form"), { action, method: "post", hidden: true });
    for (const [name, value] of fields) postForm.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    document.body.append(postForm);
    postForm.submit();
    postForm.remove();
  }

  function hasMostOf(text, original) {
    const maxLength = Math.min(text.length, original.length);
    let prefixLength = 0;
    let suffixLength = 0;
    while (prefixLength < maxLength && text[prefixLength] === original[prefixLength]) prefixLength++;
    while (prefixLength + suffixLength < maxLength && text.at(-1 - suffixLength) === original.at(-1 - suffixLength)) suffixLength++;
    return 2 * (prefixLength + suffixLength) > original.length;
  }

  // The input drops line breaks, from which the engine infers that pasted text has no operators.
  input.addEventListener("paste", (event) => {
    isPlainPaste = event.clipboardData.getData("text").trim().includes("\n");
  });
  input.addEventListener("beforeinput", () => {
    if (input.selectionEnd - input.selectionStart === input.value.length) plainText = null;
  });
  input.addEventListener("input", (event) => {
    if (isPlainPaste) plainText = input.value;
    else if (plainText !== null && !hasMostOf(input.value, plainText)) plainText = null;
    isPlainPaste = false;
    if (!event.isComposing) searchTypedText();
  });
  input.addEventListener("compositionend", () => searchTypedText());
  form.addEventListener("formdata", ({ formData }) => plainText !== null && formData.set("syntax", "0"));

  addEventListener("input", (event) => event.target.name === "facet_text" && searchFacetValues(event.target));
  addEventListener("submit", (event) => {
    if (event.target.action !== form.action) return saveScrollPosition();
    event.preventDefault();
    if (event.target === form) return searchTypedText(true);
    const control = event.target.contains(document.activeElement) ? document.activeElement : event.submitter;
    applyChoice(getFormFields(event.target), control ?? event.target, false);
  });

  addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    const href = link.getAttribute("href");
    const url = new URL(href, location.href);
    if (href.startsWith("#")) {
      focusElement(findElement(href)); // A fragment would add a step to the history.
    } else if ("query" in link.dataset) {
      input.value = link.dataset.query;
      input.focus();
      searchTypedText();
    } else if (link.closest("#live") && url.origin === location.origin && url.pathname === pagePath) {
      applyChoice(url.searchParams, link, event.detail > 0);
    } else if ("export" in link.dataset && isTooLongForUrl(url.searchParams)) {
      postFields(url.pathname, url.searchParams);
    } else {
      isTyping = false;
      return saveScrollPosition();
    }
    event.preventDefault();
  });

  addEventListener("keydown", (event) => {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    if (!step || event.isComposing) return;
    const targets = event.target.closest("#narrow")
      ? findElements("#narrow :is(.check, .dot, summary, input[data-key], button)").filter((element) => element.checkVisibility())
      : [input, ...findElements(".hit h3 a, .pager a")];
    const index = targets.indexOf(event.target);
    if (index >= 0 && targets[index + step]) {
      event.preventDefault();
      targets[index + step].focus();
    }
  });

  addEventListener("popstate", restoreHistoryEntry);
  if (history.state?.queryString) restoreHistoryEntry();
  else if ("plain" in findElement("#live").dataset) plainText = input.value;
})();
