"""Metadata and colour come through whole. exiftool is the judge."""

import io
import json
import multiprocessing
import os
import shutil
import struct
import subprocess
import warnings
from pathlib import Path

import imagecodecs
import numpy as np
import pillow_heif
import pytest
import tifffile
from PIL import Image, ImageOps, PngImagePlugin
from small_models import photo, small_grl

import reflectremove as rr
from reflectremove.pictures.reading import read_picture

pillow_heif.register_heif_opener()
MODEL = small_grl(depths=(1,))
SUFFIXES = ["jpg", "png", "webp", "tif", "avif", "heic"]
needs_exiftool = pytest.mark.skipif(not shutil.which("exiftool"), reason="needs exiftool")
pytestmark = [needs_exiftool, pytest.mark.filterwarnings("error:.*lacks the input")]


def tags(path, *names):
    text = subprocess.check_output(["exiftool", "-j", "-n", "-b", "-struct", *names, path])
    return {k: v for k, v in json.loads(text)[0].items() if k != "SourceFile"}


def tagged(path, *assignments, pixels=None, **options):
    Image.fromarray(photo(48, 64) if pixels is None else pixels).save(path, **options)
    if assignments:
        subprocess.run(["exiftool", "-q", "-overwrite_original", *assignments, path], check=True)
    return path


def through(source, suffix=None, model=MODEL, **options):
    name = f"out.{source.name}" + (f".{suffix}" if suffix else "")
    return rr.restore(model, source, source.with_name(name), **{"strength": 0} | options)


def chunks(**contents):
    info = PngImagePlugin.PngInfo()
    for name, content in contents.items():
        info.add(name.encode(), content)
    return info


@pytest.mark.parametrize("seed", range(len(SUFFIXES) ** 2))
def test_random_tags_come_out_as_they_went_in(seed, tmp_path):
    rng, (source, target) = np.random.default_rng(seed), divmod(seed, len(SUFFIXES))

    def words():
        return "x" + "".join(rng.choice(list("aZ9 ©é窓<&"), rng.integers(1, 40))) + "x"

    values = {
        **{f"EXIF:{name}": words() for name in ("Artist", "Copyright", "Make", "LensModel")},
        **{f"XMP:{name}": words() for name in ("Title", "Subject", "Creator")},
        "EXIF:UserComment": words(),
        "EXIF:ISO": rng.integers(1, 60000),
        "EXIF:ExposureTime": f"1/{rng.integers(1, 999)}",
        "EXIF:ExposureCompensation": f"-{rng.integers(1, 9)}/3",
        "EXIF:GPSLatitude": rng.uniform(0, 90),
        "EXIF:InteropIndex#": "R98",
    }
    names = ["EXIF:Artist", *(name for name in values if rng.random() < 0.7)]
    order, path = rng.choice(["II", "MM"]), tmp_path / f"a.{SUFFIXES[source]}"
    if path.suffix == ".tif":
        tifffile.imwrite(path, photo(), byteorder="<" if order == "II" else ">")
    else:
        tagged(path)
    assignments = [f"-{name}={values[name]}" for name in names] + [f"-ExifByteOrder={order}"]
    subprocess.run(["exiftool", "-q", "-overwrite_original", *assignments, path], check=True)
    out, asked = through(path, SUFFIXES[target]), [f"-{name}" for name in values]
    before = tags(path, *asked, "-ExifByteOrder")
    assert len(before) == len(set(names)) + 1 and before["ExifByteOrder"] == order
    assert tags(out, *asked, "-ExifByteOrder") == before
    assert np.abs(np.asarray(Image.open(out), int) - np.asarray(Image.open(path))).mean() < 4


def canon_exif():
    top = struct.pack("<H HHII HHII I", 2, 271, 2, 6, 38, 34665, 4, 1, 44, 0) + b"Canon\0"
    inner = struct.pack("<H HHII I", 1, 0x927C, 7, 50, 200, 0)
    note = struct.pack("<H HHII I", 1, 9, 2, 32, 218, 0) + b"An owner".ljust(32, b"\0")
    return b"Exif\0\0" + (b"II*\0\10\0\0\0" + top + inner).ljust(200, b"\0") + note


@pytest.mark.parametrize("suffix", SUFFIXES)
def test_a_maker_note_keeps_its_place_twice_over(suffix, tmp_path):
    out = through(through(tagged(tmp_path / "a.jpg", exif=canon_exif()), suffix))
    assert tags(out, "-OwnerName") == {"OwnerName": "An owner"}


def test_an_exif_block_is_changed_only_where_it_must_be(tmp_path):
    entries = struct.pack("<H HHII HHII HHII I", 3, 272, 2, 16, 50, 274, 3, 1, 6, 282, 5, 1, 58, 0)
    exif = (
        b"Exif\0\0II*\0\10\0\0\0" + entries + b"Camera\0\0" + struct.pack("<II", 72, 1)
    )  # overlap
    out = through(tagged(tmp_path / "a.jpg", exif=exif)).read_bytes()
    assert exif.replace(struct.pack("<HII", 3, 1, 6), struct.pack("<HII", 3, 1, 1)) in out


def test_no_thumbnail_survives(tmp_path):
    thumbnail = tagged(tmp_path / "t.jpg", pixels=photo(16, 16, seed=3))
    path = tagged(tmp_path / "a.jpg", "-IPTC:Keywords=glass", f"-ThumbnailImage<={thumbnail}")
    scan = thumbnail.read_bytes()[-60:]
    assert scan in path.read_bytes() and scan not in (out := through(path)).read_bytes()
    assert tags(out, "-ThumbnailImage", "-Keywords", "-Warning") == {"Keywords": "glass"}


@pytest.mark.parametrize("turn", range(1, 9))
def test_a_face_region_stays_on_the_face(turn, tmp_path):
    pixels = np.zeros((40, 80, 3), np.uint8)
    pixels[8:16, 12:20] = 255
    area = "{Type=Face,Name=A,Area={X=0.2,Y=0.3,W=0.1,H=0.2,Unit=normalized}}"
    region = f"{{AppliedToDimensions={{W=80,H=40,Unit=pixel}},RegionList=[{area}]}}"
    settings = [f"-XMP-mwg-rs:RegionInfo={region}", "-XMP-MP:RegionRectangle=0.15, 0.2, 0.1, 0.2"]
    out = through(
        tagged(tmp_path / "a.png", f"-EXIF:Orientation#={turn}", *settings, pixels=pixels)
    )
    image, found = Image.open(out), tags(out, "-RegionInfo", "-RegionInfoMP")
    left, top, right, bottom = np.array(image.getbbox()) / (image.size * 2)
    size, (face,) = found["RegionInfo"]["AppliedToDimensions"], found["RegionInfo"]["RegionList"]
    assert (size["W"], size["H"]) == image.size
    extent = [right - left, bottom - top]
    centre = [(left + right) / 2, (top + bottom) / 2]
    assert [float(face["Area"][key]) for key in "XYWH"] == pytest.approx(centre + extent)
    rectangle = found["RegionInfoMP"]["Regions"][0]["Rectangle"]
    assert list(map(float, rectangle.split(","))) == pytest.approx([left, top, *extent])


@pytest.mark.parametrize("turn", range(1, 9))
@pytest.mark.parametrize("suffix", ["avif", "heic", "webp"])
def test_a_turned_container_comes_upright(suffix, turn, tmp_path):
    (exif := Image.Exif())[274] = turn
    path = tagged(tmp_path / f"a.{suffix}", exif=exif.tobytes(), quality=95)
    out, expected = Image.open(through(path)), ImageOps.exif_transpose(Image.open(path))
    assert out.getexif().get(274, 1) == 1
    assert np.abs(np.asarray(out, int) - np.asarray(expected)).mean() < 4


@pytest.mark.parametrize(("source", "target"), [("tif", "tif"), ("tif", "jpg"), ("jpg", "tif")])
def test_iptc_and_long_xmp_survive(source, target, tmp_path):
    settings = ["-IPTC:Keywords=glass", "-EXIF:ISO=100", "-XMP:Rating=4", "-XMP:Subject=a"]
    path = tagged(tmp_path / f"a.{source}", *settings, "-XMP-photoshop:History=" + "step" * 20000)
    asked = ["-Keywords", "-ISO", "-Rating", "-Subject", "-History", "-Warning"]
    assert tags(out := through(path, target), *asked) == tags(path, *asked)
    assert b"Rating" in Image.open(out).info["xmp"]  # for a reader that knows no extension


def test_png_chunks_are_carried(tmp_path):
    info = chunks(gAMA=(45455).to_bytes(4))
    info.add_text("Comment", "history " * 140_000, zip=True)
    info.add_text("exif", "some words")
    path = tagged(tmp_path / "a.png", pnginfo=info, dpi=(300, 300))
    asked = ["-Gamma", "-Comment", "-PNG:Exif", "-PixelsPerUnitX"]
    assert tags(through(path), *asked) == tags(path, *asked)
    with pytest.warns(UserWarning, match="PNG text"):
        through(path, "jpg")


@pytest.mark.parametrize(
    "options",
    [{"exif": b"Exif\0\0nonsense"}, {"xmp": b"<a xmlns:b='http://ns.adobe.com/hdr-gain-map/1.0/'"}],
)
def test_an_unreadable_block_costs_only_itself(options, tmp_path):
    with pytest.warns(UserWarning, match="unreadable"):
        assert Image.open(through(tagged(tmp_path / "a.jpg", **options))).size == (64, 48)


def test_the_modification_time_is_kept(tmp_path):
    os.utime(path := tagged(tmp_path / "a.png"), (1e9, 1e9))
    assert through(path).stat().st_mtime == 1e9


def hdr_file(path, cicp, pixels):
    if path.suffix == ".png":
        plain = imagecodecs.png_encode(pixels)
        PngImagePlugin.putchunk(chunk := io.BytesIO(), b"cICP", bytes([*cicp, 0, 1]))
        path.write_bytes(plain[:33] + chunk.getvalue() + plain[33:])
    elif path.suffix == ".avif":
        options = {"primaries": cicp[0], "transfer": cicp[1], "bitspersample": 10, "speed": 10}
        path.write_bytes(imagecodecs.avif_encode(pixels >> 6, **options))
    else:
        file = pillow_heif.from_bytes("RGB;16", pixels.shape[1::-1], pixels.tobytes())
        file.save(path, quality=95, color_primaries=cicp[0], transfer_characteristics=cicp[1])
    return path


RAMP = np.linspace(0, 50000, 512).astype(np.uint16)[None, :, None].repeat(16, 0).repeat(3, 2)


@pytest.mark.parametrize("cicp", [(9, 16), (12, 13)])
@pytest.mark.parametrize("source", ["avif", "heic"])
@pytest.mark.parametrize("target", ["png", "avif", "heic"])
def test_colour_tags_and_depth_are_kept(cicp, source, target, tmp_path):
    out = through(hdr_file(tmp_path / f"a.{source}", cicp, RAMP), target)
    assert tuple(tags(out, "-ColorPrimaries", "-TransferCharacteristics").values()) == cicp
    depth = next(iter(tags(out, "-BitDepth", "-ImagePixelDepth").values()))
    assert str(depth).split()[0] == ("16" if target == "png" else "10")
    assert np.abs(read_picture(out).colour - RAMP.astype(int)).mean() < 150


@pytest.mark.parametrize(("transfer", "code"), [(16, 0.38), (18, 0.38), (8, 0.13)])
def test_the_network_sees_mid_grey_as_mid_grey(transfer, code, tmp_path):
    """By ITU-R BT.2408, a grey card lies at 38% of PQ and of HLG: 26 of paper white's 203 nits."""
    model, seen = small_grl(depths=(1,)), []
    model.register_forward_hook(lambda _, x, out: (seen.append(x[0].mean()), 0.9 * x[0])[1])
    path = hdr_file(tmp_path / "a.png", (9, transfer), np.full_like(RAMP, code * 65535))
    out = read_picture(through(path, model=model, strength=1)).colour
    assert seen[0] == pytest.approx(0.395, abs=0.01)
    assert 0.78 * code < out.mean() / 65535 < 0.96 * code


def test_a_linear_profile_is_seen_in_srgb_tones(tmp_path):
    model, seen = small_grl(depths=(1,)), []
    model.register_forward_pre_hook(lambda _, x: seen.append(x[0].mean()))
    primaries = {"primaries": [0.64, 0.33, 0.3, 0.6, 0.15, 0.06], "whitepoint": [0.3127, 0.329, 1]}
    profile = imagecodecs.cms_profile("rgb", gamma=1.0, **primaries)
    tifffile.imwrite(tmp_path / "a.tif", np.full_like(RAMP, 0.18 * 65535), iccprofile=profile)
    through(tmp_path / "a.tif", model=model)
    assert seen[0] == pytest.approx(0.461, abs=0.02)


def test_a_format_with_no_tags_gets_converted_colours_and_says_so(tmp_path):
    path = hdr_file(
        tmp_path / "a.png", (12, 13), np.full_like(RAMP, 257) * np.uint16([180, 90, 60])
    )
    with pytest.warns(UserWarning, match="8 bits.*converted to sRGB"):
        assert Image.open(through(path, "jpg")).getpixel((0, 0)) == pytest.approx(
            (193, 84, 51), abs=3
        )


@pytest.mark.parametrize("progressive", [False, True])
def test_a_jpeg_needs_its_rows_but_not_its_end_marker(progressive):
    rng = np.random.default_rng(0)
    Image.fromarray(photo(96, 320)).save(file := io.BytesIO(), "JPEG", progressive=progressive)
    whole = rr.restore(MODEL, file.getvalue())
    for trailer in (b"", bytes(300), rng.bytes(20_000))[: 2 if progressive else 3]:
        assert rr.restore(MODEL, file.getvalue()[:-2] + trailer) == whole
    with pytest.warns(UserWarning, match="motion clip"):
        rr.restore(MODEL, file.getvalue() + b"\0\0\0\x18ftypmp42")
    with pytest.raises(rr.PictureError, match="truncated"):
        rr.restore(MODEL, file.getvalue()[:-200])


def test_heif_in_its_other_guises(tmp_path):
    data = tagged(tmp_path / "a.heic").read_bytes()
    (tmp_path / "b.HIF").write_bytes(data[:8] + b"mif1" + data[12:])
    assert Image.open(through(tmp_path / "b.HIF")).size == (64, 48)
    stereo = tagged(tmp_path / "c.heic", save_all=True, append_images=[Image.new("RGB", (64, 48))])
    with pytest.warns(UserWarning, match="further pictures"):
        assert np.abs(np.asarray(Image.open(through(stereo)), int) - photo(48, 64)).mean() < 6


@pytest.mark.parametrize(
    "options",
    [
        {"compression": "zstd"},
        {"compression": "lzw", "predictor": True, "tile": (16, 16)},
        {"bigtiff": True, "byteorder": ">"},
        {"compression": "jpeg"},
        {"planarconfig": "separate"},
    ],
)
def test_tiff_layouts(options, tmp_path):
    stored = photo().transpose(2, 0, 1) if "planarconfig" in options else photo()
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **options)
    error = np.abs(np.asarray(Image.open(through(tmp_path / "a.tif")), int) - photo()).mean()
    assert error <= 4 * (options.get("compression") == "jpeg")


@pytest.mark.parametrize("mode", ["1", "P", "LAB", "YCbCr"])
def test_tiff_modes_read_as_pillow_reads_them(mode, tmp_path):
    Image.fromarray(photo()).convert(mode).save(path := tmp_path / "a.tif")
    out, expected = (np.asarray(Image.open(x).convert("RGB"), int) for x in (through(path), path))
    assert np.abs(out - expected).mean() < 1


def test_tiff_channels_keep_their_meaning(tmp_path):
    def written(pixels, photometric, role):
        path = tmp_path / f"{role}.tif"
        tifffile.imwrite(
            path, pixels, photometric=photometric, planarconfig="contig", extrasamples=[role]
        )
        return tifffile.imread(out := through(path)), tags(out, "-ExtraSamples")["ExtraSamples"]

    inks, role = written(
        np.tile(np.uint8([255, 0, 0, 0, 90]), (8, 8, 1)), "separated", "unassalpha"
    )
    assert (inks[0, 0].tolist(), role) == ([0, 255, 255, 90], 2)
    scan, role = written(np.full((8, 8, 4), 20000, np.uint16), "rgb", "unspecified")
    assert (scan[0, 0].tolist(), role) == ([20000] * 4, 0)
    glass, role = written(np.tile(np.uint8([20, 40, 51, 51]), (8, 8, 1)), "rgb", "assocalpha")
    assert (glass[0, 0].tolist(), role) == ([100, 200, 255, 51], 2)


def test_a_tiff_that_starts_with_its_thumbnail(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(photo()[::4, ::4], subfiletype=1, subifds=1)
        file.write(photo())
    np.testing.assert_array_equal(Image.open(through(tmp_path / "a.tif")), photo())


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_worker_reads_sixteen_bits_after_its_parent(tmp_path):
    tifffile.imwrite(
        tmp_path / "a.tif", photo(600, 800).astype(np.uint16) * 257, compression="zlib"
    )
    paths = [tmp_path / "a.tif", through(tmp_path / "a.tif", "png")]
    expected = [read_picture(path).colour for path in paths]
    with (
        warnings.catch_warnings(action="ignore"),
        multiprocessing.get_context("fork").Pool(1) as pool,
    ):
        pictures = pool.map_async(read_picture, paths).get(60)
    np.testing.assert_array_equal([picture.colour for picture in pictures], expected)


def test_damaged_metadata_never_costs_the_picture():
    from fuzz import fuzz

    fuzz([*range(300), 1104])  # the last has a malformed orientation, which the HEIC codec obeys


def test_an_avifs_profile_is_not_outranked_in_a_png(tmp_path):
    out = through(
        tagged(tmp_path / "a.avif", icc_profile=imagecodecs.cms_profile("adobergb")), "png"
    )
    assert tags(out, "-ColorPrimaries", "-ColorSpaceData") == {"ColorSpaceData": "RGB "}


def test_what_an_avif_crops_away_stays_hidden():
    path = Path(__file__).with_name("cropped.avif")  # avifenc -l --crop 3,1,6,4 --irot 1
    ramp = 2 * np.arange(120).reshape(10, 12)
    assert np.array_equal(read_picture(path).colour[..., 0], np.rot90(ramp[1:5, 3:9]))
    with pytest.raises(rr.PictureError, match="crop lies outside"):
        rr.restore(MODEL, path.read_bytes().replace(b"clap\0\0\0\6", b"clap\0\0\0\x60"))
