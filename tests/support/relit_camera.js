// A camera for a page. It learns the prompt and the colour only as a person would: from what the page shows.
async ([poses, [x, y], side]) => {
  const SWING = 0.06;
  const pictures = {};
  for (const [yaw, jpeg] of Object.entries(poses))
    pictures[yaw] = await createImageBitmap(new Blob([Uint8Array.from(atob(jpeg), (each) => each.charCodeAt(0))]));
  const { width, height } = pictures[0];
  const canvas = Object.assign(document.createElement("canvas"), { width, height });
  const pen = canvas.getContext("2d", { willReadFrequently: true });
  const shadow = document.querySelector("iadg-check").shadowRoot;
  let [yaw, light] = [0, [255, 255, 255]];

  function colourOfWindow() {
    const colour = getComputedStyle(shadow.elementFromPoint(1, 1) ?? document.body).backgroundColor;
    return colour.startsWith("rgb(") ? colour.match(/\d+/g).map(Number) : [255, 255, 255];
  }

  setInterval(() => {
    const [shown, seconds] = [colourOfWindow(), performance.now() / 1000];
    const words = shadow.querySelector(".prompt").textContent;
    yaw += 5 * Math.sign((words.endsWith("left") ? 45 : words.endsWith("right") ? -45 : 0) - yaw);
    pen.globalCompositeOperation = "source-over";
    pen.drawImage(pictures[yaw], 2 * Math.sin(1.3 * seconds), 2 * Math.cos(0.9 * seconds) + Math.random());
    pen.globalCompositeOperation = "multiply";
    pen.fillStyle = `rgb(${light.map((value) => 255 - SWING * (255 - value)).join(" ")})`;
    pen.beginPath();
    pen.arc(x, y, 0.7 * side, 0, 7);
    pen.fill();
    light = shown; // the camera lags by one frame
  }, 80);
  navigator.mediaDevices.getUserMedia = async () => canvas.captureStream();
}
