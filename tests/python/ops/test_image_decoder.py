"""ImageDecoder on files as Pillow saves them, against ONNX's reference, which is Pillow."""

import io

import numpy as np
import pytest
from PIL import Image

import headrace as hr
from single_node import Random, check_by_standard, feeds, node_model, run_node

MODES = {
    "PNG": ["RGB", "RGBA", "L", "LA", "P", "1"],
    "JPEG": ["RGB", "L"],
    "BMP": ["RGB", "L", "P", "1"],
    "TIFF": ["RGB", "RGBA", "LA", "L", "P", "1"],
    "WEBP": ["RGB", "RGBA"],
    "JPEG2000": ["RGB", "RGBA", "L"],
    "PPM": ["RGB", "L", "1"],
}


def encoded(file_format, mode="RGB", size=(37, 21), **options):
    image = Image.fromarray(Random().integers(np.uint8, *size, 4))
    image = image if mode == "RGBA" else image.convert("RGB").convert(mode)
    image.save(file := io.BytesIO(), file_format, **options)
    return np.frombuffer(file.getvalue(), np.uint8)


@pytest.mark.parametrize(
    ("file_format", "mode"), [(name, mode) for name, modes in MODES.items() for mode in modes]
)
@pytest.mark.parametrize("pixel_format", ["RGB", "BGR", "Grayscale"])
def test_files_are_decoded(file_format, mode, pixel_format):
    calls = [[encoded(file_format, mode, size)] for size in [(37, 21), (1, 1), (64, 130)]]
    check_by_standard("ImageDecoder", calls, pixel_format=pixel_format)


@pytest.mark.parametrize(
    ("file_format", "options"),
    [
        ("JPEG", {"progressive": True}),
        ("JPEG", {"subsampling": 0, "quality": 95}),
        ("WEBP", {"lossless": True}),
        ("TIFF", {"compression": "tiff_lzw"}),
        ("TIFF", {"compression": "jpeg"}),
        ("TIFF", {"tiffinfo": {274: 3}}),  # Stored upside down.
        ("JPEG2000", {"no_jp2": True}),
    ],
)
def test_kinds_of_compression(file_format, options):
    check_by_standard("ImageDecoder", [[encoded(file_format, **options)]])


@pytest.mark.parametrize("file_format", MODES)
def test_a_file_that_is_cut_short_gives_an_empty_image(file_format):
    whole = encoded(file_format, size=(90, 90))
    for length in (0, 5, 20, len(whole) // 2, len(whole) - 400):
        assert run_node("ImageDecoder", whole[:length]).shape == (0, 0, 3)


def test_other_formats_give_an_empty_image():
    assert run_node("ImageDecoder", encoded("GIF", "P")).shape == (0, 0, 3)


def test_a_header_is_held_to_the_memory_limit():
    file = np.frombuffer(b"P6 30000 30000 255\n" + bytes(100), np.uint8)
    model = hr.load(node_model("ImageDecoder", [file]).SerializeToString(), memory_limit=2**24)
    with pytest.raises(hr.Error, match="limit"):
        model.run(feeds([file]))
