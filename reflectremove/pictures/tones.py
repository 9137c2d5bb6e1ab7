"""Colour spaces: showing any picture to a network in sRGB-like tones, and converting to sRGB."""

import re
from contextlib import suppress
from dataclasses import replace

import imagecodecs
import numpy as np

from .metadata import PNG_COLOUR, Metadata
from .picture import Picture, convert, store, strips, to_unit, white

LINEAR, _PQ, _HLG = 8, 16, 18
_CODES = np.linspace(0, 1, 65536)
_KNEE = 0.5  # of paper white; the light above it is compressed
_TO_SRGB = {  # by H.273's code for the primaries
    9: [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]],
    12: [[1.2249, -0.2249, 0], [-0.0421, 1.0421, 0], [-0.0196, -0.0786, 1.0983]],
}
_TO_SRGB[11] = _TO_SRGB[12]


def _encoded(light: np.ndarray) -> np.ndarray:
    return np.where(light < 0.0031308, 12.92 * light, 1.055 * light ** (1 / 2.4) - 0.055)


def _decoded(tone: np.ndarray) -> np.ndarray:
    return np.where(tone < 0.04045, tone / 12.92, ((tone + 0.055) / 1.055) ** 2.4)


def _cicp(metadata: Metadata) -> tuple[int, int]:
    tag = re.search(rb"cicp\0\0\0\0(.)(.)", metadata.icc_profile, re.S)
    return (tag[1][0], tag[2][0]) if tag else metadata.cicp or (1, 13)


def _curve(metadata: Metadata) -> np.ndarray | None:
    """The sRGB-like tone of each 16-bit code, or None if the codes are such tones already."""
    transfer = _cicp(metadata)[1]
    if transfer == _PQ:
        root = _CODES ** (32 / 2523)
        light = ((root - 107 / 128).clip(0) / (2413 / 128 - 2392 / 128 * root)) ** (8192 / 1305)
        light *= 10000 / 203
    elif transfer == _HLG:
        upper = (np.exp((_CODES - 0.55991073) / 0.17883277) + 0.28466892) / 12
        light = np.where(_CODES < 0.5, _CODES**2 / 3, upper) ** 1.2 * 1000 / 203
    elif transfer == LINEAR:
        return _encoded(_CODES)
    elif not (profile := metadata.icc_profile):
        return None
    else:
        grey = _through_profile(
            np.full((1, 1, 3 if profile[16:20] == b"RGB " else 1), 128, np.uint8), profile
        )
        gamma = np.log(_decoded(grey.mean() / 256 + 1e-3)) / np.log(0.5)
        return _encoded(_CODES**gamma) if 0.5 < gamma < 1.5 else None
    knee, above = _encoded(np.array(_KNEE)), np.log(light.clip(_KNEE) / _KNEE)
    return _encoded(light.clip(max=_KNEE)) + (1 - knee) * above / above[-1]


def _through_profile(colour: np.ndarray, profile: bytes) -> np.ndarray:
    """`(H, W, 1, 3 or 4)` in sRGB. A broken profile is ignored, as viewers do."""
    space = {1: "gray", 3: "rgb", 4: "cmyk"}[colour.shape[2]]
    with suppress(imagecodecs.CmsError, ValueError):
        if profile:
            out = imagecodecs.cms_transform(
                np.ascontiguousarray(colour[..., 0] if space == "gray" else colour),
                profile,
                imagecodecs.cms_profile("srgb"),
                colorspace=space,
                outcolorspace="rgb",
            )
            return out[..., 1:2] if space == "gray" else out
    if space != "cmyk":
        return colour
    out = np.empty_like(colour[..., :3])
    for rows in strips(*colour.shape[:2]):
        paper = to_unit(~colour[rows])
        store(paper[..., :3] * paper[..., 3:] * white(out.dtype), out[rows])
    return out


def _looked_up(table: np.ndarray, pixels: np.ndarray) -> np.ndarray:
    return (table * 65535).round().astype(np.uint16)[convert(pixels, np.uint16)]


def shown(picture: Picture) -> Picture:
    """The picture with HDR or linear tones made sRGB-like. Its primaries stay."""
    curve = _curve(picture.metadata)
    return picture if curve is None else replace(picture, colour=_looked_up(curve, picture.colour))


def unshown(result: Picture, seen: Picture, original: Picture) -> Picture:
    """`result`, made from `seen = shown(original)`, in the original's tones again."""
    if (curve := _curve(original.metadata)) is None:
        return result
    colour = _looked_up(np.interp(_CODES, curve, _CODES), result.colour)
    colour = convert(colour, original.colour.dtype.type)
    if colour.shape == original.colour.shape:  # the tables round, so put back what did not change
        np.copyto(colour, original.colour, where=result.colour == seen.colour)
    return replace(result, colour=colour)


def is_hdr(metadata: Metadata) -> bool:
    """Or linear."""
    return _curve(metadata) is not None


def needs_tags(metadata: Metadata) -> bool:
    """Whether the colours would be misread in a format that cannot hold `cicp`."""
    primaries, transfer = metadata.cicp or (1, 13)
    return not metadata.icc_profile and (primaries in _TO_SRGB or transfer in (LINEAR, _PQ, _HLG))


def in_srgb(picture: Picture) -> Picture:
    """The picture converted to sRGB, with no colour tags."""
    metadata, colour = picture.metadata, picture.colour
    primaries, transfer = _cicp(metadata)
    if colour.shape[2] == 4 or (metadata.icc_profile and transfer not in (_PQ, _HLG)):
        colour = _through_profile(colour, metadata.icc_profile)
    else:
        tones, matrix = shown(picture).colour, _TO_SRGB.get(primaries)
        if matrix and colour.shape[2] == 3:
            light, tones = _decoded(_CODES).astype(np.float32), convert(tones, np.uint16).copy()
            for rows in strips(*picture.size):
                mixed = (light[tones[rows]] @ np.array(matrix, np.float32).T).clip(0, 1)
                tones[rows] = (_encoded(mixed) * 65535).round()
        colour = convert(tones, colour.dtype.type)
    native = {"JPEG": metadata.native.get("JPEG")}
    native["PNG"] = [
        chunk for chunk in metadata.native.get("PNG", ()) if chunk[0] not in PNG_COLOUR
    ]
    untagged = replace(
        metadata, icc_profile=b"", cicp=None, native={k: v for k, v in native.items() if v}
    )
    return replace(picture, colour=colour, metadata=untagged)
