// Lets an admin choose a directory, which is uploaded as one GNU tar archive.
// The archive only refers to the files, so the browser does not read them until it uploads them.
const BLOCK_BYTES = 512;
const HEADER_OFFSETS = { name: 0, size: 124, checksum: 148, type: 156, magic: 257 };
const REGULAR_FILE_TYPE = "0";
// The content of an entry of this type is the path of the next entry, and can have any length.
const LONG_NAME_TYPE = "L";

function encodeText(text) {
  return new TextEncoder().encode(text);
}

function formatOctal(value, digitCount) {
  return value.toString(8).padStart(digitCount, "0");
}

function buildTarHeader(entryType, contentBytes) {
  const header = new Uint8Array(BLOCK_BYTES);
  // A placeholder: the preceding long-name entry overrides it.
  header.set(encodeText("file"), HEADER_OFFSETS.name);
  header.set(encodeText(formatOctal(contentBytes, 11)), HEADER_OFFSETS.size);
  header.set(encodeText(entryType), HEADER_OFFSETS.type);
  header.set(encodeText("ustar  "), HEADER_OFFSETS.magic);
  // The checksum is computed with spaces in its own field.
  header.set(encodeText(" ".repeat(8)), HEADER_OFFSETS.checksum);
  const checksum = header.reduce((sum, byte) => sum + byte, 0);
  header.set(encodeText(`${formatOctal(checksum, 6)}\0`), HEADER_OFFSETS.checksum);
  return header;
}

/** Return the blob parts of one entry: its header, the blob `content`, and padding to a full block. */
function buildTarEntry(entryType, content) {
  const paddingBytes = (BLOCK_BYTES - (content.size % BLOCK_BYTES)) % BLOCK_BYTES;
  return [buildTarHeader(entryType, content.size), content, new Uint8Array(paddingBytes)];
}

/** Return a tar file of `files`, named after their top-level directory. */
function buildTarArchive(files) {
  const blobParts = [];
  for (const file of files) {
    blobParts.push(...buildTarEntry(LONG_NAME_TYPE, new Blob([file.webkitRelativePath, "\0"])));
    blobParts.push(...buildTarEntry(REGULAR_FILE_TYPE, file));
  }
  // Two empty blocks end the archive.
  blobParts.push(new Uint8Array(2 * BLOCK_BYTES));
  const [directoryName] = files[0].webkitRelativePath.split("/");
  return new File(blobParts, `${directoryName}.tar`);
}

const picker = document.querySelector(".directory-picker");
const directoryInput = picker.querySelector("input");

picker.hidden = false;
picker.querySelector("button").addEventListener("click", () => directoryInput.click());
directoryInput.addEventListener("change", () => {
  const files = [...directoryInput.files];
  if (!files.length) return;
  // A file input accepts only a FileList, which only a DataTransfer can create.
  const transfer = new DataTransfer();
  transfer.items.add(buildTarArchive(files));
  directoryInput.form.elements.file.files = transfer.files;
  directoryInput.value = "";
});
