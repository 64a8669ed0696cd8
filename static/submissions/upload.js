// Submits the upload form with a progress bar. Without JavaScript, the browser submits it normally.
const uploadForm = document.getElementById("upload");
const progressBar = uploadForm.querySelector("progress");
const errorNotice = uploadForm.querySelector("[role=alert]");
const submitButton = uploadForm.querySelector("button.primary");

function showUploadProgress() {
  errorNotice.hidden = true;
  submitButton.disabled = true;
  progressBar.hidden = false;
}

function showUploadError(message) {
  errorNotice.textContent = message;
  errorNotice.hidden = false;
  submitButton.disabled = false;
  progressBar.hidden = true;
}

/** Open the page that the server redirected to, or else show the errors in the page that it returned. */
function handleUploadResponse(request) {
  if (request.status === 200 && new URL(request.responseURL).pathname !== location.pathname) {
    location.assign(request.responseURL);
    return;
  }
  const errorElements = request.response?.querySelectorAll(".errorlist li, .notice.error") ?? [];
  const message = Array.from(errorElements, (element) => element.textContent).join(" ").trim();
  showUploadError(message || `The server responded with status ${request.status}, and nothing was uploaded.`);
}

function sendUploadForm() {
  // Unlike fetch, XMLHttpRequest reports upload progress.
  const request = new XMLHttpRequest();
  request.upload.addEventListener("progress", ({ loaded, total }) => {
    progressBar.value = loaded / total;
  });
  request.addEventListener("load", () => handleUploadResponse(request));
  request.addEventListener("error", () => {
    showUploadError("The connection failed, and nothing was uploaded. Try again.");
  });
  request.open("POST", location.pathname);
  request.responseType = "document";
  request.send(new FormData(uploadForm));
  showUploadProgress();
}

uploadForm.addEventListener("submit", (event) => {
  event.preventDefault();
  const [file] = uploadForm.elements.file.files;
  if (file.size > Number(uploadForm.dataset.maxBytes)) {
    showUploadError(uploadForm.dataset.tooLargeMessage);
  } else {
    sendUploadForm();
  }
});
