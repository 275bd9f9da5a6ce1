// Sending the camera's frames to the server, waiting for a turn, and finding out why a connection failed.
import { nextPicture, pause, takeJpeg, untilVisible } from "./camera.js";
import { Problem } from "./texts.js";

const FRAME_RATE = 10;
const FRAME_PIXELS = 1280 * 720;
const WARNING_MS = 3000; // to read the warning about the colours, and to cancel
const UNANSWERED_FRAMES = 3; // enough to fill a slow round trip, and too few to queue up
const CLOSE_CODES = { 1009: "frame_too_large", 1012: "server_stopped" };

// Silence is counted in ticks, so that a device that hangs for a while blames nobody else.
const TICK_MS = 250;
const PICTURE_TICKS = 16;
const ANSWER_TICKS = 80;
// A check cannot go on after a gap of 2 s. Ending it sooner keeps that from becoming a verdict.
const HIDDEN_MS = 1000;
const PROBE_MS = 3000;
const LONGEST_WAIT_MS = 180_000;
const CONNECTION_TRIES = 3; // enough to be sent to another server while one restarts

/** Whether the server answers over plain HTTP, at the one other path that its proxy must let through. */
async function answersHttp(socketUrl) {
  const script = new URL("../static/iadg-check.js", socketUrl);
  // A page whose policy let this script in lets it in again, but may allow no fetch.
  const request =
    script.href === import.meta.url.split("?")[0]
      ? import(`${script}?probe=${Date.now()}`).then(() => true)
      : fetch(script, { method: "HEAD", cache: "no-store" }).then(({ ok }) => ok);
  return Promise.race([request.catch(() => false), pause(PROBE_MS)]);
}

/** A browser never says why a socket failed. `code` is the cause if the server can otherwise be reached. */
async function diagnose(url, code) {
  if (await answersHttp(url)) return new Problem(code);
  return new Problem(navigator.onLine ? "server_unreachable" : "offline");
}

/** Sends the camera's frames to one of the server's sockets until it is done, fails, or `signal` aborts. */
export function sendFrames(url, greeting, video, signal, onMessage) {
  signal.throwIfAborted();
  const socket = new WebSocket(url.href.replace(/^http/, "ws"));
  const listening = new AbortController();
  let [hasOpened, isReady, sent, answered] = [false, false, 0, 0];
  let [ticksWithoutPicture, ticksWithoutAnswer, hiddenAt] = [0, 0, null];
  let ticker;

  async function keepSending({ frame_rate, frame_pixels, light }) {
    const canvas = document.createElement("canvas");
    const interval = 1000 / Math.min(FRAME_RATE, frame_rate);
    for (let due = light ? performance.now() + WARNING_MS : 0; socket.readyState === WebSocket.OPEN; ) {
      await nextPicture(video);
      ticksWithoutPicture = 0;
      if (performance.now() < due || sent - answered >= UNANSWERED_FRAMES) continue;
      due = Math.max(due + interval, performance.now());
      const jpeg = takeJpeg(video, canvas, Math.min(FRAME_PIXELS, frame_pixels));
      if (jpeg.length === 0 || socket.readyState !== WebSocket.OPEN) continue;
      socket.send(jpeg);
      sent += 1;
    }
  }

  /** The cause on this device, if there is one, of frames not being sent. */
  function localProblem() {
    if (!isReady) return null;
    if (hiddenAt !== null && Date.now() - hiddenAt > HIDDEN_MS) return new Problem("page_hidden");
    return ticksWithoutPicture >= PICTURE_TICKS ? new Problem("camera_paused") : null;
  }

  function stopListening() {
    listening.abort();
    clearInterval(ticker);
    socket.close();
  }

  return new Promise((resolve, reject) => {
    const on = (target, type, listener) => target.addEventListener(type, listener, { signal: listening.signal });

    function failConnection(code) {
      const local = localProblem();
      stopListening();
      if (local) return reject(local);
      diagnose(url, code).then((problem) => reject(Object.assign(problem, { neverOpened: !hasOpened })));
    }

    function checkProgress() {
      if (localProblem()) return reject(localProblem());
      hiddenAt = document.hidden ? (hiddenAt ?? Date.now()) : null;
      // A network that goes away closes nothing.
      if (ticksWithoutAnswer < ANSWER_TICKS) return;
      if (!hasOpened) failConnection("socket_blocked");
      else failConnection(socket.bufferedAmount > 0 ? "connection_lost" : "server_slow");
    }

    function receive(message) {
      if (message.type === "done") return resolve();
      if (message.type === "error") {
        const problem = (message.code === "stalled" && localProblem()) || new Problem(message.code, message.reason);
        return reject(Object.assign(problem, { retryAfter: message.retry_after }));
      }
      if (message.type === "ready") {
        isReady = true;
        keepSending(message).catch(reject);
      }
      answered = message.frame ?? answered;
      ticksWithoutAnswer = 0;
      onMessage(message);
    }

    ticker = setInterval(() => {
      ticksWithoutAnswer += 1;
      if (isReady && video.srcObject) ticksWithoutPicture += 1; // there is none while cameras are switched
      checkProgress();
    }, TICK_MS);
    on(document, "visibilitychange", checkProgress);
    on(signal, "abort", () => reject(signal.reason));
    on(socket, "message", ({ data }) => receive(JSON.parse(data)));
    on(socket, "open", () => {
      hasOpened = true;
      socket.send(JSON.stringify(greeting));
    });
    on(socket, "close", ({ code }) => {
      if (CLOSE_CODES[code]) reject(new Problem(CLOSE_CODES[code]));
      else failConnection(hasOpened ? "connection_lost" : "socket_blocked");
    });
  }).finally(stopListening);
}

/** Calls `connect` again for as long as it fails in a way that leaves the token unused. */
export async function waitForTurn(connect, onBusy) {
  const deadline = Date.now() + LONGEST_WAIT_MS;
  for (let failures = 0; ; ) {
    await untilVisible();
    try {
      return await connect();
    } catch (problem) {
      failures = problem.neverOpened ? failures + 1 : 0;
      const mayRetry = problem.retryAfter || (problem.neverOpened && failures < CONNECTION_TRIES);
      if (!mayRetry || Date.now() > deadline) throw problem;
      if (problem.retryAfter) onBusy();
      // At random times, so that those who were turned away together do not come back together.
      await pause(1000 * (problem.retryAfter ?? 1) * (1 + Math.random()));
    }
  }
}
