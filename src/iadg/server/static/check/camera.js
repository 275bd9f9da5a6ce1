// The camera: opening it, choosing one, and taking its pictures.
import { Problem } from "./texts.js";

const CAMERA_CODES = {
  NotAllowedError: "camera_denied",
  SecurityError: "camera_denied",
  NotFoundError: "camera_missing",
  OverconstrainedError: "camera_missing",
};
const JPEG_QUALITY = 0.92; // the model reads fine texture
const FIRST_PICTURE_MS = 10_000;

export const pause = (milliseconds) => new Promise((resolve) => setTimeout(resolve, milliseconds));
export const nextPicture = (video) => new Promise((resolve) => video.requestVideoFrameCallback(resolve));

export const isBrowserSupported = () =>
  "requestVideoFrameCallback" in HTMLVideoElement.prototype &&
  "adoptedStyleSheets" in ShadowRoot.prototype &&
  "throwIfAborted" in AbortSignal.prototype;

export async function untilVisible() {
  while (document.hidden) await pause(200);
}

/** Browsers name the cameras only once the person has allowed one. */
export async function listCameras() {
  const devices = (await navigator.mediaDevices?.enumerateDevices().catch(() => [])) ?? [];
  return devices.filter(({ kind, deviceId }) => kind === "videoinput" && deviceId);
}

async function cameraStream({ width, height, deviceId }) {
  const which = deviceId ? { deviceId: { exact: deviceId } } : { facingMode: "user" };
  try {
    return await navigator.mediaDevices.getUserMedia({ video: { ...which, width, height } });
  } catch (error) {
    const wasUnplugged = deviceId && CAMERA_CODES[error.name] === "camera_missing";
    if (wasUnplugged) return cameraStream({ width, height });
    throw error;
  }
}

/** Resolves with the camera's id once `video` shows it, which it does until `signal` aborts. */
export async function openCamera(video, wanted, signal, onLost) {
  if (!isBrowserSupported()) throw new Problem("browser_too_old");
  if (!isSecureContext) throw new Problem("insecure_page");
  try {
    const stream = await cameraStream(wanted);
    const [track] = stream.getVideoTracks();
    if (signal.aborted) return track.stop();
    signal.addEventListener("abort", () => {
      track.stop();
      video.srcObject = null;
    });
    track.addEventListener("ended", () => onLost(new Problem("camera_lost")), { signal });
    video.srcObject = stream;
    await untilVisible(); // a hidden page is shown no pictures
    const tooLong = pause(FIRST_PICTURE_MS).then(() => {
      throw document.hidden ? new Problem("page_hidden") : new Error("no picture came");
    });
    await Promise.race([Promise.all([nextPicture(video), video.play()]), tooLong]);
    return track.getSettings().deviceId;
  } catch (error) {
    throw error instanceof Problem ? error : new Problem(CAMERA_CODES[error.name] ?? "camera_failed", error.message);
  }
}

/** Not mirrored: only the preview's style is. */
export function takeJpeg(video, canvas, pixels) {
  const scale = Math.min(1, Math.sqrt(pixels / (video.videoWidth * video.videoHeight)));
  canvas.width = video.videoWidth * scale;
  canvas.height = video.videoHeight * scale;
  canvas.getContext("2d").drawImage(video, 0, 0, canvas.width, canvas.height);
  // Chromium's toBlob waits until the page is idle, which on a busy device leaves gaps in a turn.
  const text = atob(canvas.toDataURL("image/jpeg", JPEG_QUALITY).split(",")[1]);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  return bytes;
}
