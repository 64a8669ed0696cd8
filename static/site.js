// Loaded before the first paint, so that the stored theme applies without a flash.
const root = document.documentElement;
if (localStorage.theme) root.dataset.theme = localStorage.theme;

// Replace `element`, which has an id and data-live, with the server's version until that has no data-live.
async function pollLiveElement(element) {
  try {
    const response = await fetch(element.dataset.live || location.href);
    const page = new DOMParser().parseFromString(await response.text(), "text/html");
    const updatedElement = page.getElementById(element.id);
    if (updatedElement && !updatedElement.isEqualNode(element)) {
      element.replaceWith(updatedElement);
      element = updatedElement;
    }
  } finally {
    if ("live" in element.dataset) setTimeout(pollLiveElement, 1500, element);
  }
}

addEventListener("DOMContentLoaded", () => {
  const themeSwitch = document.querySelector("[data-theme-switch]");
  themeSwitch.hidden = false;
  themeSwitch.onclick = () => {
    const prefersDark = matchMedia("(prefers-color-scheme: dark)").matches;
    const isDark = root.dataset.theme ? root.dataset.theme === "dark" : prefersDark;
    localStorage.theme = root.dataset.theme = isDark ? "light" : "dark";
    dispatchEvent(new Event("themechange"));
  };
  for (const element of document.querySelectorAll("[data-live]")) setTimeout(pollLiveElement, 1000, element);
});
