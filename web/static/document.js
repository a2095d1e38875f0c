// The document page works without this file, by the fragment #target in its links.
"use strict";

{
  const target = document.getElementById("target");
  const isFirstVisit = performance.getEntriesByType("navigation")[0]?.type === "navigate";
  if (isFirstVisit && !location.hash && target?.getBoundingClientRect().bottom > innerHeight * 0.8) target.scrollIntoView();

  for (const list of document.querySelectorAll("[data-scrolled]")) {
    const current = list.querySelector("[aria-current]");
    if (current) list.scrollTop = current.offsetTop - (list.clientHeight - current.offsetHeight) / 2;
  }

  // A move within the document replaces its history entry, so Back returns to the results in one step.
  const moveTo = (event, url, focusLabel = null) => {
    event.preventDefault();
    sessionStorage.setItem("document-move", JSON.stringify({ focusLabel, referrer }));
    location.replace(url);
  };
  const lastMove = JSON.parse(sessionStorage.getItem("document-move"));
  sessionStorage.removeItem("document-move");
  const referrer = history.state?.referrer ?? lastMove?.referrer ?? document.referrer;
  history.replaceState({ referrer }, "");

  for (const link of document.querySelectorAll(".steps a, .matches a, .outline a, .pager a")) {
    link.addEventListener("click", (event) => {
      const isPlainClick = !(event.ctrlKey || event.metaKey || event.shiftKey);
      if (isPlainClick && link.href !== location.href) moveTo(event, link.href, link.ariaLabel);
    });
  }
  document.querySelector(".toolbar form")?.addEventListener("submit", (event) => {
    const url = new URL(event.target.action);
    url.search = new URLSearchParams(new FormData(event.target));
    moveTo(event, url);
  });

  // Enter then steps through the matches. The fragment takes the focus while the page loads.
  const step = [...document.querySelectorAll(".steps a")].find((link) => link.ariaLabel === lastMove?.focusLabel);
  if (step) addEventListener("pageshow", () => step.focus({ preventScroll: true }));
}
