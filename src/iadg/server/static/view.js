// Draws the picture, its boxes and the verdict.
import { NEEDS_KEY } from "./api.js";
import { byId, element } from "./dom.js";
import { textFor } from "./iadg-check.js";

const TITLES = {
  idle: "Ready",
  waiting: "Checking…",
  undecided: "Checking…",
  live: "Live",
  spoof: "Spoof",
  no_face: "No face",
  error: "Not checked",
};
const DROP_HINT = byId("hint-text").textContent;

let frame = null; // the size that boxes refer to, while a picture is on show
let threshold = null;

const percent = (fraction) => `${100 * fraction}%`;

function setText(id, text) {
  // Rewriting the same words would have a screen reader repeat them at every frame.
  if (byId(id).textContent !== text) byId(id).textContent = text;
}

/** Enough decimals that a score just below the threshold does not read as equal to it. */
function decimalsFor(score) {
  let decimals = 3;
  while (decimals < 9 && score < threshold && score.toFixed(decimals) === threshold.toFixed(decimals)) decimals++;
  return decimals;
}

function faceLabel({ verdict, score }) {
  if (verdict === "no_face") return "Not judged";
  if (verdict === "undecided" || score === null) return TITLES[verdict];
  return `${TITLES[verdict]} ${score.toFixed(decimalsFor(score))}`;
}

function faceBox(face, index, faces) {
  const [x, y, width, height] = face.box;
  const box = element("div", element("span", (faces.length > 1 ? `${index + 1} · ` : "") + faceLabel(face)));
  box.className = y < frame.height / 8 ? "box at-top" : "box";
  box.dataset.verdict = face.verdict;
  Object.assign(box.style, {
    left: percent((frame.mirrored ? frame.width - x - width : x) / frame.width),
    top: percent(y / frame.height),
    width: percent(width / frame.width),
    height: percent(height / frame.height),
  });
  return box;
}

function faceRow(face, index) {
  const row = element("li", `Face ${index + 1}`, element("strong", faceLabel(face)));
  row.dataset.verdict = face.verdict;
  return row;
}

function explain(verdict, faceCount) {
  if (verdict === "live") return `${faceCount > 1 ? "Every face" : "The face"} scores at or above the threshold.`;
  if (verdict === "spoof") return `${faceCount > 1 ? "At least one face" : "The face"} scores below the threshold.`;
  return "";
}

/** Replaces everything that the last result left on screen. */
export function showResult(result) {
  const { verdict, reason, warning, score = null, threshold: used = threshold, faces = [], hints = [] } = result;
  showLightResponse(result.light_response);
  if (reason === NEEDS_KEY.reason) byId("key-form").hidden = false;
  showThreshold(used, score);
  byId("result").dataset.verdict = verdict;
  setText("verdict", TITLES[verdict]);
  setText("reason", reason || warning || explain(verdict, faces.length));
  showAdvice(hints.map((hint) => textFor(hint)));
  setText("score", score === null ? "–" : score.toFixed(decimalsFor(score)));
  byId("gauge-fill").style.width = percent(score ?? 0);
  byId("boxes").replaceChildren(...(frame ? faces.map(faceBox) : []));
  byId("faces").replaceChildren(...(faces.length > 1 ? faces.map(faceRow) : []));
}

function showLightResponse(response) {
  byId("light").hidden = !response;
  if (!response) return;
  const { face, room, lag, evenness, odds } = response;
  const rows = [
    ["Evidence", "A pass needs 10,000. Far below that, the rest is noise.", Math.floor(odds).toLocaleString("en")],
    ["Face", "2% or more passes quickly.", `${(100 * face).toFixed(1)}%`],
    ["Room", "It must get less than the face.", `${(100 * room).toFixed(1)}%`],
    ["Evenness", "Skin is about 0, and glass 1.", evenness.toFixed(2)],
    ["Lag", "Up to 0.8 s is allowed.", `${lag.toFixed(2)} s`],
  ];
  const row = ([name, help, value]) => element("div", element("dt", name, element("small", help)), element("dd", value));
  byId("light-figures").replaceChildren(...rows.map(row));
}

function showAdvice(lines) {
  if (byId("advice").textContent === lines.join("")) return;
  byId("advice").replaceChildren(...lines.map((line) => element("li", line)));
}

/** On a phone the verdict is below the picture. A request for the key comes first. */
export function revealVerdict() {
  byId(byId("key-form").hidden ? "status" : "key-form").scrollIntoView({ block: "nearest" });
}

function showThreshold(value, score) {
  threshold = value;
  if (threshold === null) return;
  setText("threshold", threshold.toFixed(decimalsFor(score ?? threshold)));
  byId("gauge-mark").hidden = false;
  byId("gauge-mark").style.left = percent(threshold);
}

export function showModel(info) {
  showThreshold(info.threshold);
  setText("model", `Model: ${info.name} (${info.model.slice(0, 12)})`);
  setText("terms", info.terms && `Terms of use: ${info.terms}`);
}

function showStage(source, shown) {
  frame = shown;
  byId("stage").hidden = false;
  byId("guided").hidden = true;
  setText("source", source);
  byId("hint").hidden = frame !== null;
  byId("frame").hidden = frame === null;
  if (frame === null) return;
  byId("frame").style.setProperty("--ratio", frame.width / frame.height);
  byId("camera").hidden = !frame.mirrored;
  byId("still").hidden = frame.mirrored;
}

export function showBlank(source = "", hint = DROP_HINT) {
  setText("hint-text", hint);
  showStage(source, null);
}

/** `bitmap` may be a smaller copy of the picture, whose own size the boxes refer to. */
export function showPicture(name, bitmap, { width, height }) {
  const still = byId("still");
  still.width = bitmap.width;
  still.height = bitmap.height;
  still.getContext("2d").drawImage(bitmap, 0, 0);
  showStage(name, { width, height, mirrored: false });
}

export function showCamera({ width, height }) {
  showStage("Camera", { width, height, mirrored: true });
}

export function showGuidedCheck() {
  byId("stage").hidden = true;
  byId("guided").hidden = false;
  byId("check").scrollIntoView({ block: "nearest" });
}
