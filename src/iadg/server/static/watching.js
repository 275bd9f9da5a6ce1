// The free camera view: frames go to a stream, which gives each person a steady verdict.
import { NEEDS_KEY, failure, streamGreeting } from "./api.js";
import { openCamera, pause, sendFrames, textFor, untilVisible } from "./iadg-check.js";
import { revealVerdict, showCamera, showResult } from "./view.js";

const VERDICT_LIFETIME_MS = 2000;
const RETRY_INTERVAL_MS = 1000;
const TEMPORARY_PROBLEMS = [
  "busy",
  "camera_paused",
  "connection_lost",
  "offline",
  "page_hidden",
  "server_slow",
  "server_stopped",
  "server_unreachable",
  "stalled",
];
const WAITING = { verdict: "waiting", reason: "Waiting for the camera or the server." };
const REASONS = {
  spoof: "Someone in view has scored below the threshold.",
  undecided: "Gathering evidence.",
  live: "Everyone in view has kept at or above the threshold.",
};

/** The worst verdict in view stands for all. */
function summary({ people, hints }) {
  const verdict = Object.keys(REASONS).find((worst) => people.some((person) => person.verdict === worst));
  if (!verdict) return { verdict: "no_face", reason: "Nobody is in view.", hints };
  const scores = people.map((person) => person.score).filter((score) => score !== null);
  return {
    verdict,
    reason: REASONS[verdict],
    score: verdict === "undecided" || scores.length === 0 ? null : Math.min(...scores),
    faces: people,
    hints: [...new Set([...hints, ...people.flatMap((person) => person.hints)])],
  };
}

function describe({ code, message }) {
  if (code === "key_invalid") return NEEDS_KEY;
  return failure(code === message || code?.startsWith("camera_") ? textFor(code) : message);
}

/** Runs until `signal` aborts, or calls `onFailure` with what to show. A lost connection is made again. */
export async function watchCamera(video, face, signal, onFailure) {
  const fail = (problem) => signal.aborted || onFailure(describe(problem));
  let expiry;
  let mayBeRestarting = false;
  signal.addEventListener("abort", () => clearTimeout(expiry));

  function show(message) {
    if (message.type !== "people") return;
    showCamera(message); // turning a phone changes the frame's shape
    showResult(summary(message));
    clearTimeout(expiry);
    expiry = setTimeout(showResult, VERDICT_LIFETIME_MS, WAITING);
  }

  async function reconnect(problem) {
    // A server that has just come back looks like a blocked socket, once.
    if (!TEMPORARY_PROBLEMS.includes(problem.code) && !(problem.neverOpened && mayBeRestarting)) throw problem;
    mayBeRestarting = problem.code !== "socket_blocked";
    clearTimeout(expiry);
    showResult(problem.code === "camera_paused" ? WAITING : describe(problem));
    await pause(RETRY_INTERVAL_MS);
    await untilVisible();
  }

  try {
    showCamera({ width: 16, height: 9 });
    revealVerdict();
    await openCamera(video, { width: 1280, height: 720 }, signal, fail);
    if (!signal.aborted) showResult(WAITING);
    while (!signal.aborted) {
      await sendFrames(new URL("v1/stream", location), streamGreeting(face), video, signal, show).catch(reconnect);
    }
  } catch (problem) {
    fail(problem);
  }
}
