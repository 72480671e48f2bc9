"""A configuration, a layout and LastAFN.txt as people save them."""

import pytest

from tests.support import orders, records
from tests.support.databases import Sqlite
from tests.support.site import ids

SAVED = {
    "clean": lambda text: text.encode(),
    "Notepad": lambda text: ("\ufeff" + text.replace("\n", "\r\n")).encode(),
    "padded, with no last line end": lambda text: text.replace("\n", " \t\n").rstrip("\n").encode(),
}
LAYOUT = "       01 Kunde.\n      * Größe\n          05 Cust-Id pic s9(5) comp-3.\n          05 NAME PIC X(8).\n"


@pytest.mark.parametrize("saved", SAVED.values(), ids=SAVED)
def test_they_give_the_same_result(make_site, saved):
    site = make_site("Mes données")
    (site.folder / "entrée du jour").mkdir()
    (site.folder / "entrée du jour" / "kunden ä.DAT").write_bytes(records.packed(7, 5) + records.text("Zoë", 8))
    (site.folder / "größe 1.cpy").write_bytes(saved(LAYOUT))
    site.config_file.write_bytes(
        saved(f"""data_directory = "données gardées"
[host]\nlisten = "127.0.0.1:{site.host_port}"\n[director]\nlisten = "127.0.0.1:{site.port}"
[host.source.Bank]\ndatabase = "files:entrée du jour"
[host.source.Bank.file.customer]\npattern = "KUNDEN*.dat"\nlayout = 'größe 1.cpy'\nkey = ["CUST-ID"]\nsettle = "0s"
[source.bank]\nupstream = "127.0.0.1:{site.host_port}"\n[source.bank.cache]\nstart = "Manual"
[source.Names]\nbase = "BANK"\nselect = ['''\nselect Cust_Id, Name\nfrom CUSTOMER''']
""")
    )
    site.run("dbserver", "prepare", "BANK")
    site.start_director()
    site.run("dbenterprise", "cache", "Bank")
    (site.folder / "données gardées/cache/bank/LastAFN.txt").write_bytes(saved("1\n"))
    site.run("dbenterprise", "cache", "Bank")
    assert Sqlite(site.sync("NAMES")).rows("SELECT * FROM customer") == [(7, "Zoë")]


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_another_encoding_is_named(site, shop, encoding):
    site.launch(shop, cache='start = "manual"')
    orders.insert(shop, 1)
    site.run("dbenterprise", "cache", "shop")
    (site.trail() / "LastAFN.txt").write_text("1\xa0\n", encoding)
    assert "UTF-8" in site.fail(2, "dbenterprise", "cache", "shop")
    assert ids(site.tail("shop")) == [1]
    site.config_file.write_text("# é\n" + site.config_file.read_text(), encoding)
    assert "must be saved as UTF-8" in site.fail(2, "dbenterprise", "check")


@pytest.mark.parametrize("path", [r"D:\cache", r"D:\new\temp", r"C:\users\me"])
def test_a_windows_path_in_double_quotes_is_not_misread(site, shop, path):
    site.configure(shop, cache=f'directory = "{path}"')
    assert "'single quotes'" in site.fail(2, "dbenterprise", "check")


def test_a_name_in_two_letter_cases_is_not_half_read(site, shop):
    site.configure(shop, cache=None, more="[source.Shop.cache]\n")
    assert "letter case" in site.fail(2, "dbenterprise", "check")


def test_last_afn_in_other_letter_case_is_the_same_file(site, shop):
    site.launch(shop, cache='start = "manual"')
    site.run("dbenterprise", "cache", "shop")
    (site.trail() / "lastafn.TXT").write_text("9\n")
    assert "both LastAFN.txt and lastafn.TXT" in site.fail(2, "dbenterprise", "cache", "shop")
    (site.trail() / "LastAFN.txt").unlink()
    assert "LastAFN.txt, at 9," in site.fail(1, "dbenterprise", "cache", "shop")


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("keep = \u201c7d\u201d", "straight quotes"),
        ('keep\xa0= "7d"', "no-break"),
        ('keep = "7d"\rwait = "0s"', "CRLF"),
    ],
)
def test_what_a_word_processor_puts_in_is_named(site, shop, line, cause):
    site.configure(shop, cache=line)
    assert cause in site.fail(2, "dbenterprise", "check")


def test_key_file_in_another_encoding_is_named(site, shop):
    site.configure(shop, source='key = "file:team.key"')
    (site.folder / "team.key").write_text("sesame", "utf-16")
    assert "save team.key as UTF-8" in site.fail(2, "dbenterprise", "check")


def test_source_that_forgets_to_name_its_filter_is_refused(site, shop):
    site.configure(shop, more='[filter.slice]\nselect = ["SELECT id FROM orders"]\n[source.west]\nbase = "shop"\n')
    assert 'add filter = "slice"' in site.fail(2, "dbenterprise", "check")
