import json
import types

import pytest

from tests.support.records import decode, refusal

H = bytes.fromhex
DASDL = """\
$SET LIST
OPTIONS (AUDIT, STATISTICS);   % Comments; may hold anything (
CUSTOMER "who buys" STANDARD DATA SET (
  NAME     ALPHA(3) REQUIRED;
  ID       NUMBER(3);
  BALANCE  NUMBER(S4,2) INITIALVALUE IS 0;
  ACTIVE   BOOLEAN;
  RATE     REAL;
  LIMIT    REAL(S5,2);
  FLAGS    FIELD (GOLD; LATE; NEW;);
  LEVEL    FIELD(5) NULL IS 0;
  PHONES   GROUP (KIND NUMBER(1); LINE ALPHA(1);) OCCURS 2 TIMES;
  USERS    COUNT(200);
  FILLER SIZE 1;
  ORDERS ORDERED DATA SET (NUM NUMBER(2); WHAT ALPHA(2););
  ORDER-SET SET OF ORDERS KEY NUM;
), POPULATION = 1000;
BY-NAME SET OF CUSTOMER KEY IS NAME DUPLICATES;
BY-BOTH SET OF CUSTOMER KEY IS (NAME, ID DESCENDING) NO DUPLICATES;
BY-ID SET OF CUSTOMER KEY ID, INDEX SEQUENTIAL;                         00012300
RICH SUBSET OF CUSTOMER WHERE BALANCE > 10 KEY NAME;
EVENT DATA SET (AT NUMBER(2); KIND RECORD TYPE(2);),
  1: (NOTE ALPHA(2);), 2: (AMOUNT NUMBER(S3););
WIDE DATA SET (CODE ALPHA(6);), EXTENDED = TRUE;
RST RESTART DATA SET (INFO ALPHA(6););
BRIEF REMAPS CUSTOMER (ID; WHO = NAME; BALANCE HIDDEN;)
  SELECT BALANCE LSS 0;
SALES DATABASE (CLIENTS = BRIEF (NONE), EVENT);
"""
#            count name  id  balance on  rate: 3 / 8   limit: -150    flags, level, phones      filler, to a word
CUSTOMER = H("00 c1c2c3 042 d1250 1 0   208000000003 400000000096 5 11 0  10c1 20c2  00 0000".replace(" ", ""))
UNSET = H("00 c14040 043".replace(" ", "") + "f" * 31 + "0000" + "ff" * 4 + "000000")


def test_items_follow_the_published_layout(site):
    first, second = decode(site, DASDL, CUSTOMER + UNSET, "--dataset", "customer")
    assert first == {
        "name": "ABC",
        "id": 42,
        "balance": "-12.50",
        "active": True,
        "rate": 0.375,
        "limit": "-1.50",
        "gold": True,
        "late": False,
        "new": True,
        "level": 17,
        "phones": [{"kind": 1, "line": "A"}, {"kind": 2, "line": "B"}],
    }
    assert [second[name] for name in ("balance", "rate", "limit", "level")] == [None] * 4 and second["phones"][0] == {
        "kind": None,
        "line": None,
    }


def test_remaps_logical_databases_formats_and_embedded_data_sets(site):
    assert decode(site, DASDL, CUSTOMER + UNSET, "--logical-database", "sales", "--dataset", "clients") == [
        {"who": "ABC", "id": 42}
    ]
    assert decode(site, DASDL, H("000700000000 1008c1c20000 2009d1230000"), "--dataset", "event") == [
        {"kind": 0, "at": 7},
        {"kind": 1, "at": 8, "note": "AB"},
        {"kind": 2, "at": 9, "amount": -123},
    ]
    assert decode(site, DASDL, H("042000000000 01c1c2000000"), "--dataset", "orders") == [
        {"id": 42, "num": 1, "what": "AB"}
    ]
    assert decode(site, DASDL, bytes(12) + "SIX   ".encode("cp037"), "--dataset", "wide") == [{"code": "SIX"}]
    assert "customer, orders, event, wide, brief" in refusal(site, 2, DASDL, b"")
    assert "clients, event" in refusal(site, 2, DASDL, b"", "--logical-database", "sales", "--dataset", "wide")


@pytest.mark.parametrize(
    "right, wrong, place",
    [
        ("NUMBER(3)", "NUMBR(3)", "line 5, column 12"),
        ("NUMBER(3)", "NUMBER(30)", "line 5, column 12"),
        ("KEY ID,", "KEY IT,", "line 20, column 27"),
        ("WHO = NAME", "WHO = NAM", "line 26, column 28"),
    ],
)
def test_mistake_is_an_error_with_its_place(site, right, wrong, place):
    assert place in refusal(site, 2, DASDL.replace(right, wrong), b"", "--dataset", "customer")


def test_sets_are_keys_and_each_format_is_a_data_set(site):
    (site.folder / "bank.dasdl").write_text(DASDL)
    tables = "".join(
        f'[host.source.shop.file.{name}]\npattern = "{name}.dat"\nlayout = "bank.dasdl"\n'
        for name in ("customer", "orders", "event")
    )
    site.launch(types.SimpleNamespace(url="files:."), host=tables)
    described = {
        each["dataset"]: each for each in json.loads(site.run("dbclient", "describe", "shop", "--json"))["datasets"]
    }
    assert {name: each["key"] for name, each in described.items()} == {
        "customer": ["id"],
        "orders": ["id", "num"],
        "event": [],
        "event_1": [],
        "event_2": [],
    }
    places = {column["name"]: (column["offset"], column["size"]) for column in described["customer"]["columns"]}
    assert (places["balance"], places["line_2"]) == ((5.5, 2.5), (26, 1))
    assert "offset 5.5, size 2.5" in site.run("dbclient", "describe", "shop")
