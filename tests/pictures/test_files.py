"""Real files come back whole, from both networks."""

import io
import struct
import sys
import zlib

import numpy as np
import pillow_heif
import pytest
import pyvips
import tifffile
from PIL import ExifTags, Image, ImageCms, ImageOps, PngImagePlugin
from PIL.ExifTags import IFD, Base
from small_models import photo, small_gfrrn, small_grl

import reflectremove as rr
from reflectremove.pictures.reading import read_picture

pillow_heif.register_heif_opener()
SRGB = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
XMP = (
    b'<x:xmpmeta xmlns:x="adobe:ns:meta/"><rdf:RDF xmlns:rdf="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    b'<rdf:Description xmlns:xmp="http://ns.adobe.com/xap/1.0/" xmp:Rating="4"%s</rdf:Description>'
    b"</rdf:RDF></x:xmpmeta>"
)
PLAIN_XMP = XMP % b">"


@pytest.fixture(scope="module", params=["gfrrn", "grl"])
def model(request):
    return small_gfrrn() if request.param == "gfrrn" else small_grl()


@pytest.fixture
def through(model, tmp_path):
    """Save an image, restore the file, and open the result."""

    def run(image, name, restore=None, **save_options):
        image = Image.fromarray(image) if isinstance(image, np.ndarray) else image
        image.save(tmp_path / name, **save_options)
        out = rr.restore(model, tmp_path / name, tmp_path / "out" / name, **restore or {})
        return Image.open(io.BytesIO(out.read_bytes()))

    return run


def profile(name):
    """One of libvips's built-in ICC profiles."""
    return (
        pyvips.Image.black(1, 1, bands=3)
        .copy(interpretation="srgb")
        .icc_transform(name)
        .get("icc-profile-data")
    )


def camera_exif(orientation=1):
    exif = Image.Exif()
    exif.update({Base.Make: "Acme", Base.Orientation: orientation})
    exif[IFD.Exif] = {
        Base.DateTimeOriginal: "2020:01:02 03:04:05",
        Base.ExifImageWidth: 56,
        Base.ExifImageHeight: 40,
    }
    exif[IFD.GPSInfo] = {ExifTags.GPS.GPSLatitudeRef: "N"}
    return exif


def assert_camera_tags(image):
    exif = image.getexif()
    assert exif[Base.Make] == "Acme"
    assert exif.get_ifd(IFD.Exif)[Base.DateTimeOriginal] == "2020:01:02 03:04:05"
    assert exif.get_ifd(IFD.Exif)[Base.ExifImageWidth] == image.width
    assert exif.get_ifd(IFD.GPSInfo)[ExifTags.GPS.GPSLatitudeRef] == "N"
    assert exif.get(Base.Orientation, 1) == 1


def distance(a, b):
    return np.abs(np.asarray(a, float) - np.asarray(b, float)).mean()


@pytest.mark.parametrize("orientation", range(1, 9))
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif"])
def test_orientation(through, model, tmp_path, orientation, suffix):
    out = through(photo(), f"a.{suffix}", exif=camera_exif(orientation).tobytes())
    with (tmp_path / f"a.{suffix}").open("rb") as file:
        upright = ImageOps.exif_transpose(Image.open(file))
    assert upright.size == ((56, 40) if orientation < 5 else (40, 56))
    assert distance(out, rr.restore(model, np.asarray(upright))) < 3
    assert_camera_tags(out)


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tif", "avif", "heic"])
def test_metadata_is_kept_or_stripped(through, suffix):
    exif, chunks = camera_exif(), PngImagePlugin.PngInfo()
    chunks.add_itxt("XML:com.adobe.xmp", PLAIN_XMP)
    if suffix == "tif":
        exif[Base.XMLPacket] = PLAIN_XMP
    options = {"exif": exif.tobytes(), "xmp": PLAIN_XMP, "icc_profile": SRGB, "pnginfo": chunks}
    out = through(photo(), f"a.{suffix}", **options)
    assert_camera_tags(out)
    assert (out.info["xmp"], out.info["icc_profile"]) == (PLAIN_XMP, SRGB)

    bare = through(photo(), f"b.{suffix}", {"strip_metadata": True}, **options)
    assert not {Base.Make, IFD.GPSInfo, IFD.Exif} & set(bare.getexif())
    assert not bare.info.get("xmp") and not bare.info.get("icc_profile")


def test_stripping_a_wide_profile_keeps_the_colours(through):
    pixels = np.full((8, 8, 3), (180, 90, 60), np.uint8)
    out = through(
        pixels, "a.png", {"strip_metadata": True, "strength": 0}, icc_profile=profile("p3")
    )
    assert out.getpixel((0, 0)) == pytest.approx((193, 84, 51), abs=3)


def test_the_thumbnail_goes_and_captions_stay(through, tmp_path):
    thumbnail = io.BytesIO()
    Image.fromarray(photo(8, 8)).save(thumbnail, "JPEG")
    first = struct.pack("<HHHI4sI", 1, Base.Make, 2, 4, b"Acm\0", 26)
    second = struct.pack("<H" + "HHII" * 2 + "I", 2, 513, 4, 1, 56, 514, 4, 1, thumbnail.tell(), 0)
    exif = b"Exif\0\0II*\0\x08\0\0\0" + first + second + thumbnail.getvalue()
    caption = b"\x1c\x02\x78\0\x03Hi!"
    segment = b"Photoshop 3.0\08BIM\4\4\0\0" + struct.pack(">I", len(caption)) + caption
    extra = b"\xff\xed" + struct.pack(">H", len(segment) + 2) + segment
    out = through(photo(), "a.jpg", exif=exif, extra=extra, comment=b"note", dpi=(300, 300))
    assert Image.open(tmp_path / "a.jpg").getexif().get_ifd(IFD.IFD1)
    assert out.getexif()[Base.Make] == "Acm" and b"\xff\xd8" not in out.info["exif"]
    assert (out.info["photoshop"][0x404], out.info["comment"], out.info["dpi"]) == (
        caption,
        b"note",
        (300, 300),
    )


@pytest.mark.parametrize(
    ("mode", "suffix"),
    [("RGBA", s) for s in ("png", "webp", "tif", "avif", "heic")]
    + [("LA", "png"), ("LA", "tif")]
    + [("L", s) for s in ("png", "jpg", "tif", "bmp", "avif")],
)
def test_alpha_is_untouched_and_grey_stays_grey(through, tmp_path, mode, suffix):
    out = through(photo(channels=len(mode)).squeeze(), f"a.{suffix}")
    source = Image.open(tmp_path / f"a.{suffix}")
    assert out.mode == source.mode
    assert 0 < distance(out, source) < 40
    if "A" in mode:
        assert distance(out.getchannel("A"), source.getchannel("A")) == 0


@pytest.mark.parametrize("mode", ["P", "1", "keyed P", "keyed RGB"])
def test_palettes_and_colour_keys(through, tmp_path, mode):
    image = Image.fromarray(photo()).convert(mode.split()[-1])
    options = {"transparency": image.getpixel((0, 0))} if "keyed" in mode else {}
    out = through(image, "a.png", {"strength": 0}, **options)
    assert distance(out.convert("RGBA"), Image.open(tmp_path / "a.png").convert("RGBA")) == 0


@pytest.mark.parametrize("suffix", ["jpg", "tif"])
@pytest.mark.parametrize("profiled", [False, True])
def test_cmyk_comes_back_as_rgb_with_a_fitting_profile(through, suffix, profiled):
    expected = Image.fromarray(photo() // 2 + 64)
    inks, options = expected.convert("CMYK"), {"quality": 98} if suffix == "jpg" else {}
    if profiled:
        options["icc_profile"] = profile("cmyk")
        inks = ImageCms.profileToProfile(
            expected, io.BytesIO(SRGB), io.BytesIO(profile("cmyk")), outputMode="CMYK"
        )
        theirs = pyvips.Image.new_from_array(np.asarray(inks)).copy(interpretation="cmyk")
        expected = theirs.icc_transform("srgb", input_profile="cmyk", intent="perceptual").numpy()
    out = through(inks, f"a.{suffix}", {"strength": 0}, **options)
    assert out.mode == "RGB" and distance(out, expected) < 5
    assert out.info.get("icc_profile", SRGB)[16:20] == b"RGB "


def test_a_phone_jpeg_with_a_gain_map(through):
    xmp = XMP % (
        b' xmlns:hdrgm="http://ns.adobe.com/hdr-gain-map/1.0/" hdrgm:Version="1.0"'
        b' xmlns:GCamera="http://ns.google.com/photos/1.0/camera/" GCamera:MotionPhoto="1"'
        b' xmlns:Container="http://ns.google.com/photos/1.0/container/">'
        b"<Container:Directory><rdf:Seq><rdf:li>GainMap</rdf:li></rdf:Seq></Container:Directory>"
    )
    extra = [Image.fromarray(photo(10, 14, seed=1))]
    options = {"format": "MPO", "save_all": True, "append_images": extra, "xmp": xmp}
    with pytest.warns(UserWarning, match="further pictures"):
        out = through(photo(), "a.MPO", {"strength": 0}, **options)
    assert out.format == "JPEG" and "mp" not in out.info and distance(out, photo()) < 5
    assert b'Rating="4"' in out.info["xmp"]
    assert not any(word in out.info["xmp"] for word in (b"hdrgm", b"Container", b"MotionPhoto"))


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bits_stay_sixteen(model, tmp_path, channels, suffix):
    fine = np.random.default_rng(0).integers(0, 256, (40, 56, channels), dtype=np.uint16)
    pixels, source = (
        photo(channels=channels).astype(np.uint16) * 256 + fine,
        tmp_path / f"a.{suffix}",
    )
    kind = "rgb16" if channels > 2 else "grey16"
    pyvips.Image.new_from_array(pixels).copy(interpretation=kind).write_to_file(str(source))
    for strength in (0, 1):
        out = rr.restore(model, source, tmp_path / f"{strength}.{suffix}", strength=strength)
        read = (
            tifffile.imread(out)
            if suffix == "tif"
            else pyvips.Image.new_from_file(str(out)).numpy()
        )
        assert read.dtype == np.uint16
        np.testing.assert_array_equal(
            np.atleast_3d(read), rr.restore(model, pixels) if strength else pixels
        )
    if channels > 1:
        with pytest.raises(rr.PictureError, match="16-bit"):
            rr.restore(model, source)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_sixteen_bit_files_keep_metadata_and_turn_upright(model, tmp_path, suffix):
    pixels = photo().astype(np.uint16) * 257
    image = pyvips.Image.new_from_array(pixels).copy(interpretation="rgb16")
    for name, value in {
        "exif-data": camera_exif(6).tobytes(),
        "xmp-data": PLAIN_XMP,
        "icc-profile-data": SRGB,
    }.items():
        image.set_type(pyvips.GValue.blob_type, name, value)
    image.set_type(pyvips.GValue.gint_type, "orientation", 6)
    image.write_to_file(str(tmp_path / "a.png"))
    first = rr.restore(model, tmp_path / "a.png", tmp_path / f"b.{suffix}", strength=0)
    out = rr.restore(model, first, tmp_path / f"c.{suffix}", strength=0)
    np.testing.assert_array_equal(read_picture(out).colour, np.rot90(pixels, -1))
    with Image.open(out) as opened:
        assert_camera_tags(opened)
        assert (opened.info["xmp"], opened.info["icc_profile"]) == (PLAIN_XMP, SRGB)


def test_sixteen_bits_to_jpeg_is_not_silent(model, tmp_path):
    with pytest.warns(UserWarning, match="8 bits"):
        rr.restore(model, photo().astype(np.uint16) * 257, tmp_path / "a.jpg")


@pytest.mark.parametrize("suffix", ["jpg", "png", "webp", "tiff", "bmp", "avif", "heic"])
def test_same_format_with_no_visible_loss(through, tmp_path, suffix):
    from skimage.data import astronaut
    from skimage.metrics import peak_signal_noise_ratio

    out = through(astronaut()[:192, 128:320], f"a.{suffix}", {"strength": 0})
    source = Image.open(tmp_path / f"a.{suffix}")
    assert out.format == source.format
    if suffix in ("png", "tiff", "bmp"):
        assert distance(out, source) == 0
    else:
        assert peak_signal_noise_ratio(np.asarray(source), np.asarray(out)) > 40


def test_lossless_webp_stays_lossless_and_a_misnamed_file_keeps_its_format(through):
    assert distance(through(photo(), "a.webp", {"strength": 0}, lossless=True), photo()) == 0
    assert through(photo(channels=4), "b.jpg", format="PNG").format == "PNG"


def test_heic_without_its_extra_names_it(model, tmp_path, monkeypatch):
    Image.fromarray(photo()).save(tmp_path / "a.heic")
    monkeypatch.setitem(sys.modules, "pillow_heif", None)
    with pytest.raises(rr.PictureError, match=r"\[heic\]"):
        rr.restore(model, tmp_path / "a.heic")


@pytest.mark.parametrize("size", [(1, 1), (17, 3001), (3001, 1), (33, 47)])
def test_any_size(through, size):
    assert through(photo(*size), "a.png").size == size[::-1]


@pytest.mark.parametrize("channels", [1, 2, 3, 4])
def test_a_picture_of_many_strips_is_read_whole(channels, tmp_path):
    pixels = photo(701, 500, channels)
    Image.fromarray(pixels.squeeze()).save(tmp_path / "a.png")
    np.testing.assert_array_equal(read_picture(tmp_path / "a.png").to_array(), pixels)


def test_a_scan_with_a_thumbnail_page_is_one_picture(model, tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.tif") as file:
        file.write(photo())
        file.write(photo(8, 8), subfiletype=1)
    assert distance(rr.restore(model, tmp_path / "a.tif", strength=0), photo()) == 0


def png_header(width, height):
    header = b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0)
    return (
        b"\x89PNG\r\n\x1a\n\0\0\0\x0d"
        + header
        + struct.pack(">I", zlib.crc32(header))
        + b"\0\0\0\0IDAT"
    )


def test_too_many_pixels_are_refused_before_decoding(model, tmp_path):
    (tmp_path / "a.png").write_bytes(png_header(20000, 20000))
    with pytest.raises(rr.PictureError, match="above the limit of 268 MP"):
        rr.restore(model, tmp_path / "a.png")


@pytest.mark.parametrize("side", [20000, 60000])
def test_a_huge_jpeg_is_refused_by_our_limit(model, tmp_path, side):
    Image.new("RGB", (300, 300)).save(path := tmp_path / "a.jpg")
    path.write_bytes(
        path.read_bytes().replace(struct.pack(">HH", 300, 300), struct.pack(">HH", side, side))
    )
    with pytest.raises(rr.PictureError, match="above the limit of 268 MP"):
        rr.restore(model, path)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("suffix", ["jpg", "png", "tif", "bmp", "webp", "avif"])
def test_pillows_own_limit_neither_applies_nor_changes(model, tmp_path, monkeypatch, suffix):
    Image.fromarray(photo()).save(tmp_path / f"a.{suffix}")
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 100)
    assert rr.restore(model, tmp_path / f"a.{suffix}").size == (56, 40)
    assert Image.MAX_IMAGE_PIXELS == 100


def test_nothing_is_replaced_unless_asked(model, tmp_path):
    source = tmp_path / "a.png"
    Image.fromarray(photo()).save(source)
    before = source.read_bytes()
    for role in ("output", "comparison"):
        with pytest.raises(FileExistsError):
            rr.restore(model, source, **{role: source})
    assert source.read_bytes() == before
    rr.restore(model, source, source, overwrite=True)
    assert source.read_bytes() != before


def test_a_full_disk_leaves_the_old_file_and_no_other(model, tmp_path, monkeypatch):
    def fill_the_disk(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "a.png").write_bytes(b"old")
    monkeypatch.setattr("os.fsync", fill_the_disk)
    with pytest.raises(rr.PictureError, match="No space left"):
        rr.restore(model, photo(), tmp_path / "a.png", overwrite=True)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [b"old"]


def test_transparency_is_not_dropped_into_a_jpeg(model, tmp_path):
    with pytest.raises(rr.PictureError, match="transparency"):
        rr.restore(model, photo(channels=4), tmp_path / "a.jpg")


def test_super_resolution_enlarges_alpha_and_checks_the_format_first(tmp_path):
    model, pixels = small_grl(task="sr", scale=4), photo(channels=4)
    out = rr.restore(model, pixels)
    assert out.shape == (160, 224, 4)
    assert distance(out[..., 3], Image.fromarray(pixels[..., 3]).resize((224, 160))) < 1
    model.register_forward_pre_hook(lambda *_: pytest.fail("the network ran"))
    with pytest.raises(rr.PictureError, match="16383"):
        rr.restore(model, photo(2, 5000), tmp_path / "a.webp")
    with pytest.raises(rr.PictureError, match="limit"):
        rr.restore(model, np.zeros((5000, 5000), np.uint8))
