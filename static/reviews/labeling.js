// The keyboard shortcuts of the labeling page. A digit only selects a score and Enter submits it, because a label
// cannot be changed.
const NEXT_CARD_KEY = "j";
const PREVIOUS_CARD_KEY = "k";

const labelForm = document.getElementById("label-form");
const evidenceCards = [...document.querySelectorAll("#evidence article[id]")];
let focusedCardIndex = -1;

/** Focus and scroll to the evidence card at `index`, which is clamped to the valid range. */
function focusCard(index) {
  focusedCardIndex = Math.max(0, Math.min(index, evidenceCards.length - 1));
  const card = evidenceCards[focusedCardIndex];
  if (!card) return;
  card.tabIndex = -1;
  card.focus({ preventScroll: true });
  card.scrollIntoView({ block: "start" });
}

function isNavigationKey(key) {
  return key === NEXT_CARD_KEY || key === PREVIOUS_CARD_KEY;
}

/** Focus `control` if it is the note field, go to its card if it links to one on this page, and otherwise click it. */
function activateControl(control) {
  const linkedCardIndex = evidenceCards.findIndex((card) => `#${card.id}` === control.hash);
  if (control.matches("textarea")) {
    control.focus();
  } else if (linkedCardIndex !== -1) {
    focusCard(linkedCardIndex);
  } else {
    control.focus({ preventScroll: true });
    control.click();
  }
}

/** Run the shortcut of `key`, and return whether there is one. */
function runShortcut(key) {
  if (isNavigationKey(key)) {
    focusCard(focusedCardIndex + (key === NEXT_CARD_KEY ? 1 : -1));
    return true;
  }
  // Other keys have no shortcut, and a quote or a backslash would make the selector invalid.
  if (!/^\w$/.test(key)) return false;
  const control = document.querySelector(`.labeling [aria-keyshortcuts="${key}"]`);
  if (!control) return false;
  activateControl(control);
  return true;
}

addEventListener("keydown", (event) => {
  if (event.isComposing || event.ctrlKey || event.metaKey || event.altKey) return;
  const isInNoteField = event.target === labelForm?.note;
  if (event.repeat && !isNavigationKey(event.key) && !isInNoteField) return;

  const isSubmitKey = event.key === "Enter" && !event.shiftKey && !event.target.matches("a, button, summary");
  if (isSubmitKey && labelForm) {
    event.preventDefault();
    labelForm.requestSubmit();
  } else if (isInNoteField) {
    if (event.key === "Escape") event.target.blur();
  } else if (runShortcut(event.key)) {
    event.preventDefault();
  }
});
