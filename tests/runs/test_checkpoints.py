import io
import random
import zipfile
from pathlib import Path

import pytest
import torch

from harness import ROOT
from rlrun.errors import UsageError
from rlrun.runs.checkpoints import read_checkpoint

STORED = ROOT / "tests/data/format_1/ars/checkpoints/best.pt"


def header_bits(data):
    """Every bit of the archive's directory and headers. Checksums cover the records between."""
    places = set(range(len(data)))
    for record in zipfile.ZipFile(io.BytesIO(data)).infolist():
        at = record.header_offset
        name, extra = (int.from_bytes(data[at + i : at + i + 2], "little") for i in (26, 28))
        contents = at + 30 + name + extra
        places -= set(range(contents, contents + record.file_size))
    return [8 * place + bit for place in sorted(places) for bit in range(8)]


def comparable(value):
    if isinstance(value, dict):
        return {key: comparable(item) for key, item in value.items()}
    return (value.dtype, value.tolist()) if isinstance(value, torch.Tensor) else value


def harmful(data, bits):
    """Those of the bits that load as something else when they are flipped."""
    file, found = Path("flipped.pt"), []
    file.write_bytes(data)
    sound = comparable(read_checkpoint(file))
    for bit in bits:
        flipped = bytearray(data)
        flipped[bit // 8] ^= 1 << bit % 8
        file.write_bytes(flipped)
        try:
            if comparable(read_checkpoint(file)) != sound:
                found.append(bit)
        except UsageError:
            continue
    return found


def test_a_flipped_bit_is_noticed_or_harmless():
    data = STORED.read_bytes()
    entry = data.rindex(b"PK\x01\x02", 0, data.rindex(b"/data/0"))  # of a tensor, in the directory
    anywhere = random.Random(0).sample(range(8 * len(data)), 400)
    assert harmful(data, [*range(8 * entry, 8 * (entry + 60)), *anywhere]) == []


@pytest.mark.slow
def test_so_is_every_bit_of_every_header():
    data = STORED.read_bytes()
    assert harmful(data, header_bits(data)) == []
