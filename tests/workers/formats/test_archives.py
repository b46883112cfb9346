from zipfile import ZIP_DEFLATED, ZipFile, ZipInfo

import pytest

from tracker.errors import InputError
from workers.formats import archives


def zipped(folder, entries):
    with ZipFile(folder / "a.zip", "w", ZIP_DEFLATED) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return folder / "a.zip"


def test_zips_from_macos_and_windows(tmp_path):
    path = zipped(
        tmp_path, {"s/": "", "s\\é.tif": "x", "__MACOSX/s/._é.tif": "", "s/.DS_Store": ""}
    )
    assert archives.unpack(path, tmp_path / "out") == ["s/é.tif"]


@pytest.mark.parametrize("name", ["../x", "/x", "a/../../x", "..\\x"])
def test_no_entry_leads_outside(tmp_path, name):
    with pytest.raises(InputError, match="cannot be used"):
        archives.unpack(zipped(tmp_path, {name: "x"}), tmp_path / "out")


def test_a_link_becomes_a_plain_file(tmp_path):
    link = ZipInfo("link")
    link.external_attr = 0o120777 << 16
    archives.unpack(zipped(tmp_path, {link: "../a.zip"}), tmp_path / "out")
    assert not (tmp_path / "out/link").is_symlink()


def test_a_bomb_is_refused_before_it_is_written(tmp_path, monkeypatch):
    monkeypatch.setattr(archives, "_SMALL_BYTES", 1000)
    with pytest.raises(InputError, match="grows over"):
        archives.unpack(zipped(tmp_path, {"zeros": bytes(10**6)}), tmp_path / "out")
    assert list((tmp_path / "out").iterdir()) == []


@pytest.mark.parametrize(("system", "encoding"), [(3, "utf-8"), (0, "cp850")])
def test_accents_in_a_zip_that_names_no_encoding(tmp_path, system, encoding):
    written = "Côté Ø.tif".encode(encoding)
    entry = ZipInfo("n" * len(written))
    entry.create_system = system
    path = zipped(tmp_path, {entry: "x"})
    path.write_bytes(path.read_bytes().replace(b"n" * len(written), written))
    assert archives.unpack(path, tmp_path / "out") == ["Côté Ø.tif"]
