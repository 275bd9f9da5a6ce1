// Connects the controls to the server and the view.
import { NEEDS_KEY, deleteSession, describeServer, openSession, predict, readSession, useKey } from "./api.js";
import { byId } from "./dom.js";
import { textFor } from "./iadg-check.js";
import { revealVerdict, showBlank, showGuidedCheck, showModel, showPicture, showResult } from "./view.js";
import { watchCamera } from "./watching.js";

const VIDEO_PATIENCE_SECONDS = 90;
const READY = { verdict: "idle", reason: byId("reason").textContent };

let activity = new AbortController();
let chosenFile = null;
let cameraOn = false;
let keyAttempts = 0;

const faceRule = () => (byId("largest").checked ? "largest" : "all");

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

function startCamera() {
  const signal = begin({ verdict: "waiting", reason: "Starting the camera." }, { camera: true });
  watchCamera(byId("camera"), faceRule(), signal, (result) => {
    if (signal.aborted) return;
    begin(result);
    revealVerdict();
  });
}

/** This page plays the backend's part too, which a product's page must never do. */
function startGuidedCheck() {
  const prompting = { verdict: "waiting", reason: "Follow the prompts." };
  const signal = begin(prompting);
  const check = byId("check");
  let session = null;

  check.getToken = async () => {
    showResult(prompting);
    session = await openSession({ passive: byId("passive").checked, light: !byId("no-light").checked });
    return session.token;
  };
  async function showOutcome() {
    const result = await readSession(session.id);
    deleteSession(session.id);
    const bitmap = result.best_frame && (await decodeJpeg(result.best_frame));
    if (signal.aborted) return;
    if (bitmap) showPicture("The best frame", bitmap, bitmap);
    bitmap?.close();
    if (document.activeElement === check || document.activeElement === document.body) byId("start-check").focus();
    showResult({ ...result, threshold: result.threshold ?? undefined });
    revealVerdict();
  }
  function showProblem({ detail: { code, reason } }) {
    if (session?.id) deleteSession(session.id);
    showResult(code === "no_token" ? session : { verdict: "error", reason: reason === code ? textFor(code) : reason });
    if (code === "no_token") revealVerdict();
  }
  check.addEventListener("iadg-wait", () => showResult({ ...prompting, reason: textFor("waiting_note") }), { signal });
  check.addEventListener("iadg-start", () => showResult(prompting), { signal });
  check.addEventListener("iadg-done", showOutcome, { signal });
  check.addEventListener("iadg-error", showProblem, { signal });
  signal.addEventListener("abort", () => check.cancel());
  showGuidedCheck();
  check.start();
}

const stopCamera = () => begin({ verdict: "idle", reason: "The camera is off." });

async function connect() {
  const { signal } = activity;
  const info = await describeServer();
  if (info.verdict !== "error") showModel(info);
  else if (info === NEEDS_KEY) byId("key-form").hidden = false;
  else if (!signal.aborted) showResult(info);
}

async function submitKey(event) {
  event.preventDefault();
  const attempt = ++keyAttempts;
  byId("key-problem").textContent = "";
  useKey(byId("key").value);
  const info = await describeServer();
  if (attempt !== keyAttempts) return;
  if (info.verdict === "error") {
    byId("key-problem").textContent = info === NEEDS_KEY ? "That key was not accepted." : info.reason;
    return;
  }
  showModel(info);
  byId("key-form").hidden = true;
  byId("key-form").reset();
  byId("choose").focus();
  // Whatever was started without the key has failed or is about to.
  if (chosenFile) checkFile(chosenFile);
  else begin(READY);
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
byId("start-check").addEventListener("click", startGuidedCheck);
byId("largest").addEventListener("change", () => (cameraOn ? startCamera() : chosenFile && checkFile(chosenFile)));
byId("key-form").addEventListener("submit", submitKey);
byId("key").addEventListener("input", () => (byId("key-problem").textContent = ""));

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
