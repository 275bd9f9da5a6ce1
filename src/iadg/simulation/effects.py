"""What light, lenses and sensors do to a whole picture. All of it is uint8 RGB in and out."""

import cv2
import numpy as np

LEVELS = np.linspace(0, 1, 256)[:, None]


def apply_curves(pixels: np.ndarray, curves: np.ndarray) -> np.ndarray:
    """`curves` gives the new value, from 0 to 1, of each of `LEVELS`: (256, 1), or (256, 3) by channel."""
    table = (np.broadcast_to(curves, (256, 3)).clip(0, 1) * 255).round().astype(np.uint8)
    return cv2.LUT(pixels, np.ascontiguousarray(table[:, None]))


def expose(pixels: np.ndarray, gain: float | np.ndarray, gamma: float) -> np.ndarray:
    """A gain for each channel is a white balance."""
    return apply_curves(pixels, gain * LEVELS**gamma)


def saturate(pixels: np.ndarray, amount: float) -> np.ndarray:
    grey = np.tile([0.299, 0.587, 0.114], (3, 1))
    return cv2.transform(pixels, grey + amount * (np.eye(3) - grey))


def blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    return cv2.GaussianBlur(pixels, (0, 0), sigma)


def add_noise(pixels: np.ndarray, sigma: float, rng: np.random.Generator) -> np.ndarray:
    """Uniform noise of that deviation, which is several times cheaper to draw than Gaussian."""
    noise = np.frombuffer(rng.bytes(pixels.size), np.uint8).reshape(pixels.shape)
    weight = sigma * 12**0.5 / 255
    return cv2.addWeighted(pixels, 1, noise, weight, -127.5 * weight)


def compress(pixels: np.ndarray, quality: int) -> np.ndarray:
    _, jpeg = cv2.imencode(
        ".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, quality]
    )
    return np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR_RGB))


def field(like: np.ndarray, coarse: np.ndarray) -> np.ndarray:
    """A few levels from 0 to 255, (h, w) or (h, w, 3), spread smoothly over a picture."""
    coarse = np.broadcast_to(np.atleast_3d(coarse), (*coarse.shape[:2], 3)).clip(0, 255).astype(np.uint8)
    return cv2.resize(coarse, like.shape[1::-1])


def lit(pixels: np.ndarray, gains: np.ndarray) -> np.ndarray:
    """Uneven light, from a coarse grid of gains up to 2."""
    return cv2.multiply(pixels, field(pixels, 128 * gains), scale=1 / 128)


def veiled(pixels: np.ndarray, light: np.ndarray) -> np.ndarray:
    """Adds a picture of stray light, which lifts the shadows most."""
    return cv2.add(pixels, cv2.multiply(cv2.bitwise_not(pixels), light, scale=1 / 255))


def smear(pixels: np.ndarray, length: float, angle: float) -> np.ndarray:
    """Motion blur."""
    reach = max(1, round(length / 2))
    across, down = round(reach * np.cos(angle)), round(reach * np.sin(angle))
    kernel = np.zeros((2 * reach + 1, 2 * reach + 1), np.float32)
    cv2.line(kernel, (reach - across, reach - down), (reach + across, reach + down), 1)
    return cv2.filter2D(pixels, -1, kernel / kernel.sum())


def mixed(pixels: np.ndarray, other: np.ndarray, share: float) -> np.ndarray:
    """`share` is that of the first."""
    return cv2.addWeighted(pixels, share, other, 1 - share, 0)


def sharpen(pixels: np.ndarray, sigma: float, amount: float) -> np.ndarray:
    return cv2.addWeighted(pixels, 1 + amount, blur(pixels, sigma), -amount, 0)


def coarsen(pixels: np.ndarray, zoom: float) -> np.ndarray:
    """As large as before, with the detail of a copy of that zoom."""
    return cv2.resize(reduced(pixels, zoom), pixels.shape[1::-1])


def reduced(pixels: np.ndarray, zoom: float) -> np.ndarray:
    size = [max(1, round(edge * zoom)) for edge in pixels.shape[1::-1]]
    while pixels.shape[1] >= 2 * size[0] and pixels.shape[0] >= 2 * size[1]:
        pixels = cv2.resize(pixels, (pixels.shape[1] // 2, pixels.shape[0] // 2))
    return cv2.resize(pixels, size)


def wide_blur(pixels: np.ndarray, sigma: float) -> np.ndarray:
    """For a sigma of many pixels, at which `blur` is slow."""
    zoom = min(1, 1.2 / sigma)
    return cv2.resize(blur(reduced(pixels, zoom), sigma * zoom), pixels.shape[1::-1])


def patterned(
    pixels: np.ndarray, tile: np.ndarray, period: float, depth: float, rng: np.random.Generator
) -> np.ndarray:
    """Multiplies by a tile around 128 that repeats every `period` pixels, at a slant and a little fanned."""
    angle, step = rng.uniform(0, np.pi) if rng.random() < 0.6 else rng.normal(0, 0.05), len(tile) / period
    cos, sin, fan = step * np.cos(angle), step * np.sin(angle), rng.normal(0, 0.12, 2) / max(pixels.shape)
    to_tile = np.array([[cos, sin, 0], [-sin, cos, 0], [*fan, 1]])
    faint = (128 + depth * (tile - 128.0)).astype(np.uint8)
    flags = cv2.INTER_NEAREST | cv2.WARP_INVERSE_MAP
    gains = cv2.warpPerspective(faint, to_tile, pixels.shape[1::-1], flags=flags, borderMode=cv2.BORDER_WRAP)
    return cv2.multiply(pixels, gains, scale=1 / 128)
