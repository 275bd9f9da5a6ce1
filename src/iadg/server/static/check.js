// Connects the controls to the server and the view.
import { describeServer, failure, predict, useKey } from "./api.js";
import { describeProblem, nextFrame, openCamera } from "./camera.js";
import { byId } from "./dom.js";
import { revealVerdict, showBlank, showCamera, showModel, showPicture, showResult } from "./view.js";

const CAMERA_VERDICT_LIFETIME_MS = 2000;
const CAMERA_PATIENCE_SECONDS = 5;
const VIDEO_PATIENCE_SECONDS = 90;
const FRAME_INTERVAL_MS = 100;
const RETRY_INTERVAL_MS = 1000;

let activity = new AbortController();
let chosenFile = null;
let cameraOn = false;

const faceRule = () => (byId("largest").checked ? "largest" : "all");
const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));

/** Ends whatever was going on. Its late answers are dropped, by checking the signal that it was given. */
function begin(result, { file = null, camera = false } = {}) {
  activity.abort();
  activity = new AbortController();
  chosenFile = file;
  cameraOn = camera;
  byId("toggle-camera").textContent = camera ? "Stop the camera" : "Use the camera";
  showBlank();
  showResult(result);
  return activity.signal;
}

async function checkFile(file) {
  const signal = begin({ verdict: "waiting" }, { file });
  showBlank(file.name, "");
  revealVerdict();
  const patience = file.type.startsWith("video/") ? VIDEO_PATIENCE_SECONDS : undefined;
  const result = await predict(file, { face: faceRule(), preview: true }, { signal, patience });
  // The server's copy, since a browser may turn the file differently, or show another of its frames.
  const bitmap = result.preview && (await decodeJpeg(result.preview.jpeg));
  if (signal.aborted) return;
  if (bitmap) showPicture(file.name, bitmap, result.preview);
  else showBlank(file.name, "No preview for this file");
  bitmap?.close();
  showResult(result);
  revealVerdict();
}

function decodeJpeg(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  return createImageBitmap(new Blob([bytes])).catch(() => null);
}

async function checkFrames(video, signal) {
  let expiry;
  signal.addEventListener("abort", () => clearTimeout(expiry));
  while (!signal.aborted) {
    const paced = pause(FRAME_INTERVAL_MS);
    const frame = await nextFrame(video, signal);
    if (signal.aborted) return;
    const result = await predict(frame, { face: faceRule() }, { signal, patience: CAMERA_PATIENCE_SECONDS });
    if (signal.aborted) return;
    showCamera(video); // turning a phone changes the frame's shape
    showResult(result);
    clearTimeout(expiry);
    if (result.verdict === "error") {
      await pause(RETRY_INTERVAL_MS);
    } else {
      const waiting = { verdict: "waiting", reason: "Waiting for the camera or the server." };
      expiry = setTimeout(showResult, CAMERA_VERDICT_LIFETIME_MS, waiting);
      await paced;
    }
  }
}

async function startCamera() {
  const signal = begin({ verdict: "waiting", reason: "Starting the camera." }, { camera: true });
  const video = byId("camera");
  try {
    await openCamera(video, signal, () => begin(failure("The camera was disconnected.")));
    if (signal.aborted) return;
    showCamera(video);
    showResult({ verdict: "waiting", reason: "Waiting for the camera's picture to move." });
    revealVerdict();
    await checkFrames(video, signal);
  } catch (error) {
    if (!signal.aborted) begin(failure(describeProblem(error)));
  }
}

const stopCamera = () => begin({ verdict: "idle", reason: "The camera is off." });

async function connect() {
  const info = await describeServer();
  if (info.verdict === "error") {
    if (!chosenFile && !cameraOn && byId("key-form").hidden) showResult(info);
    return false;
  }
  showModel(info);
  return true;
}

function checkFirst(files) {
  if (files.length > 0) checkFile(files[0]);
}

byId("choose").addEventListener("click", () => byId("file").click());
byId("file").addEventListener("change", ({ target }) => {
  checkFirst(target.files);
  target.value = ""; // so that the same file can be chosen again
});
byId("toggle-camera").addEventListener("click", () => (cameraOn ? stopCamera() : startCamera()));
byId("largest").addEventListener("change", () => chosenFile && checkFile(chosenFile));
byId("key-form").addEventListener("submit", async (event) => {
  event.preventDefault();
  useKey(byId("key").value);
  if (!(await connect())) return;
  byId("key-form").hidden = true;
  byId("choose").focus();
  if (chosenFile) checkFile(chosenFile);
});

addEventListener("paste", (event) => checkFirst(event.clipboardData.files));
addEventListener("dragover", (event) => {
  event.preventDefault();
  byId("stage").classList.add("dragging");
});
addEventListener("dragleave", () => byId("stage").classList.remove("dragging"));
addEventListener("drop", (event) => {
  event.preventDefault();
  byId("stage").classList.remove("dragging");
  checkFirst(event.dataTransfer.files);
});
addEventListener("pagehide", () => cameraOn && stopCamera());

connect();
