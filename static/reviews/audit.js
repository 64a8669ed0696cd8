// The auditor's keyboard shortcuts on the trial page. They act on the first violation in the review panel.
const CONFIRM_KEY = "c";
const DISMISS_KEY = "d";
const ESCALATE_KEY = "e";
const NEXT_VIOLATION_KEY = "v";

const decisionForm = document.querySelector("[data-decision-form]");
let selectedButton = null;

/** Highlight `button` and focus the note field, in which Enter then clicks `button`. */
function selectDecision(button) {
  selectedButton?.classList.remove("primary");
  selectedButton = button;
  button.classList.add("primary");
  const noteLabel = button.value === "dismiss" ? "Public reason" : "Note";
  decisionForm.note.placeholder = `${noteLabel}, then Enter to ${button.value}`;
  decisionForm.note.focus();
}

function handleNoteKeydown(event) {
  if (event.key === "Escape") {
    event.target.blur();
  } else if (event.key === "Enter" && !event.shiftKey && selectedButton) {
    event.preventDefault();
    selectedButton.click();
  }
}

/** Return the link or button of the shortcut `key`, if the review panel has one. */
function findShortcutControl(key) {
  const selector = `#review [aria-keyshortcuts=${key}]`;
  if (key === NEXT_VIOLATION_KEY) return document.querySelector(selector);
  if ([CONFIRM_KEY, DISMISS_KEY, ESCALATE_KEY].includes(key)) return decisionForm?.querySelector(selector);
  return null;
}

function handleShortcutKeydown(event) {
  const control = findShortcutControl(event.key);
  if (!control) return;
  event.preventDefault();
  const requiresNote = event.key === DISMISS_KEY || event.key === ESCALATE_KEY;
  if (requiresNote) selectDecision(control);
  else control.click();
}

addEventListener("keydown", (event) => {
  if (event.isComposing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target === decisionForm?.note) handleNoteKeydown(event);
  else if (!event.target.matches("textarea, select, input:not([type=checkbox])")) handleShortcutKeydown(event);
});
