// The server searches a limited number of trials per request. This script sends further requests until the page has
// MIN_MATCH_COUNT matching trials or the search is complete.
const MIN_MATCH_COUNT = 25;
const STATUS_ID = "search-status";

const matchList = document.getElementById("matches");

function findNextPageLink() {
  return document.querySelector(`#${STATUS_ID} [rel=next]`);
}

/** Append the matches in `html`, a page of search results, and replace the status line with its own. */
function appendResultPage(html) {
  const resultPage = new DOMParser().parseFromString(html, "text/html");
  matchList.append(...resultPage.getElementById("matches").children);
  document.getElementById(STATUS_ID).replaceWith(resultPage.getElementById(STATUS_ID));
}

async function loadMoreMatches() {
  let nextPageLink = findNextPageLink();
  while (nextPageLink && matchList.children.length < MIN_MATCH_COUNT) {
    const response = await fetch(nextPageLink.href);
    if (!response.ok) return;
    appendResultPage(await response.text());
    nextPageLink = findNextPageLink();
    if (!nextPageLink && matchList.children.length === 0) {
      document.getElementById(STATUS_ID).append(" No trial contains this text.");
    }
  }
}

if (matchList) loadMoreMatches();
