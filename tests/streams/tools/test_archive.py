import gzip
import io
import random

import pytest

from foldbox.streams.tools.archive import BadExport
from foldbox.streams.tools.backup import import_
from foldbox.streams.tools.sites import Address
from support.tools import BenchSite, exported, play


@pytest.fixture
async def data(bench):
    play(bench, seed=0, records=20)
    return (await exported(BenchSite(bench)))[0]


async def refusal(data, tmp_path):
    with pytest.raises(BadExport) as refused:
        await import_(io.BytesIO(data), Address(tmp_path / "new"))
    assert not (tmp_path / "new").exists()
    return str(refused.value)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda data: b"", "it is empty"),
        (lambda data: data[: len(data) // 2], "cut short"),
        (lambda data: data[: data.rindex(b'{"rows"')], "cut short"),
        (lambda data: data.replace(b"counting", b"counted"), "do not match its checksum"),
        (lambda data: data.replace(b'\n["', b"\n[", 1), "damaged at line 3"),
        (lambda data: data + data, "goes on after its seal"),
        (lambda data: data.replace(b'"format":1', b'"format":2', 1), "upgrade Foldbox"),
        (lambda data: data.replace(b"y!graph", b"y!novel"), "later release"),
        (gzip.compress, "uncompressed"),
        (lambda data: b'{"op":"erase","key":"k"}\n', "goes to `foldbox apply`"),
    ],
)
async def test_a_bad_file_is_refused_with_its_cause(data, tmp_path, change, cause):
    assert cause in await refusal(change(data), tmp_path)


async def test_any_one_changed_bit_is_refused(data, tmp_path):
    chance = random.Random(0)
    for place in [*range(0, 90, 4), *chance.sample(range(len(data) - 1), 40)]:
        changed = bytearray(data)
        changed[place] ^= 1 << chance.randrange(8)
        await refusal(bytes(changed), tmp_path)


async def test_line_endings_blank_lines_and_a_byte_order_mark_do_no_harm(data, tmp_path):
    saved = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n\r\n").rstrip()
    summary = await import_(io.BytesIO(saved), Address(tmp_path / "new"))
    assert summary.rows == data.count(b"\n") - 3
