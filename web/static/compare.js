// Lists the documents that match a picker's input as it is typed. Without this file, submitting the form lists them.
"use strict";

function enablePicker(input) {
  const matches = document.getElementById(`${input.id}-matches`);
  let isRequestPending = false;

  // One request at a time: input during a request triggers another, for the latest text.
  async function updateMatches() {
    if (isRequestPending) return;
    isRequestPending = true;
    const text = input.value;
    const response = await fetch(`${input.dataset.matchesUrl}&${new URLSearchParams({ text })}`).catch(() => null);
    const html = response?.ok ? await response.text().catch(() => null) : null;
    isRequestPending = false;
    if (text !== input.value) return updateMatches();
    if (html === null) matches.textContent = "The matches could not be loaded. Press Enter to submit the form.";
    else matches.innerHTML = html;
    document.getElementById("announced").textContent = (matches.querySelector("[data-announce]") ?? matches).textContent;
  }

  function moveFocus(event) {
    const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
    const focusTargets = [input, ...matches.querySelectorAll("button")];
    const target = focusTargets[focusTargets.indexOf(event.target) + step];
    if (!target || event.isComposing) return;
    event.preventDefault();
    target.focus();
  }

  input.addEventListener("input", updateMatches);
  for (const element of [input, matches]) element.addEventListener("keydown", moveFocus);
}

document.querySelectorAll("[data-matches-url]").forEach(enablePicker);
