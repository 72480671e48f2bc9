import json
import random
import struct
import subprocess
from decimal import Decimal

import pytest

from tests.support.records import decode, packed, rdw, refusal, text

ASCII = ("--encoding", "ascii")
E = lambda characters: characters.encode("cp037")
H = bytes.fromhex


def test_values(site):
    cases = [
        ("PIC SVPP9(5) COMP-3", H("06547C"), "0.0006547"),
        ("PIC 9(3)PP", E("123"), 12300),
        ("PIC S9(3)V9", H("F1F2F3D4"), "-123.4"),
        ("PIC S9(3) SIGN LEADING", H("D1F2F3"), -123),
        ("PIC S9(3) LEADING SEPARATE", E("-123"), -123),
        ("PIC S9(3) SIGN IS TRAILING SEPARATE CHARACTER", E("123+"), 123),
        ("PIC S9(3)V9 COMP-3", H("00000D"), "0.0"),
        ("PIC S9(36)V99 PACKED-DECIMAL", packed(1 - 10**38, 38), "-" + "9" * 36 + ".99"),
        ("PIC 9(19)", E("0" * 18 + "7"), "7"),
        ("PIC 9(4) COMP-6", H("4040"), 4040),
        ("PIC S9(4) USAGE IS COMPUTATIONAL", H("FFFE"), -2),
        ("PIC 9(9) COMP-5", H("FFFFFFFF"), 2**32 - 1),
        ("PIC S9(18) BINARY", H("8000000000000000"), -(2**63)),
        ("PIC X(8) COMP-X", H("FF" * 8), str(2**64 - 1)),
        ("BINARY-SHORT UNSIGNED", H("FFFE"), 65534),
        ("COMP-1", H("C276A000"), -118.625),
        ("COMP-2", H("4110000000000000"), 1.0),
        ("PIC $$,$$9.99CR", E("$1,234.50CR"), "-1234.50"),
        ("PIC ---9", E(" -12"), -12),
        ("PIC ZZ.ZZ9,99-", E(" 1.234,50-"), "-1234.50"),
        ("PIC ZZZ.ZZ", E("      "), "0.00"),
        ("PIC **,**9", E("***123"), 123),
        ("PIC 99/99/99", E("12/31/99"), 123199),
        ("PIC 999-99", E("123-45"), "123-45"),
        ("PIC ZZ9V99", E(" 1250"), "12.50"),
        ("PIC +9.9E+99", E("-1.5E+02"), -150.0),
        ("PIC 9(3) BLANK WHEN ZERO", E("   "), 0),
        ("PIC X(12) JUST RIGHT", E(" é b") + H("4000400000000040"), " é b"),
        ("PIC N(3)", "ж日 ".encode("utf-16-be"), "ж日"),
        *(
            (picture, bytes([fill]) * 3, None)
            for picture in ("PIC S9(5) COMP-3", "PIC 9(3)")
            for fill in (0, 0x40, 0xFF)
        ),
    ]
    layout = "".join(f"05 F{n} {clauses}.\n" for n, (clauses, _, _) in enumerate(cases))
    (record,) = decode(site, layout, b"".join(data for _, data, _ in cases))
    assert [(clauses, record[f"f{n}"]) for n, (clauses, _, _) in enumerate(cases)] == [
        (clauses, value) for clauses, _, value in cases
    ]


def test_ascii_signs_and_ieee_floats(site):
    found = decode(site, "01 N PIC S9(5).", b"0000{0001}0001A0001J0001q00011", *ASCII)
    assert [record["n"] for record in found] == [0, -10, 11, -11, -11, 11]
    assert decode(site, "01 F COMP-2.", struct.pack(">d", 0.1), "--floats", "ieee") == [{"f": 0.1}]


@pytest.mark.parametrize(
    "encoding, codec",
    [("cp037", "cp037"), ("273", "cp273"), ("IBM-500", "cp500"), ("cp1140", "cp1140"), ("UTF-8", "utf-8")],
)
def test_code_pages(site, encoding, codec):
    data = "ä[ß]!Ü".encode(codec)
    assert decode(site, f"01 T PIC X({len(data)}).", data, "--encoding", encoding) == [{"t": "ä[ß]!Ü"}]


def test_euro_pages_and_1047(site):
    for number in range(1140, 1149):
        assert "€" in decode(site, "01 T PIC XX.", H("9F5A"), "--encoding", f"cp{number}")[0]["t"]
    assert decode(site, "01 T PIC XX.", H("ADBD"), "--encoding", "cp1047") == [{"t": "[]"}]


CLEAN = """\
       01  REC.
           05  CUST-ID      PIC 9(3).
           05  KIND         PIC X VALUE 'A. B'.
               88  GOOD     VALUES 'A' THRU 'C', "Z" 1 2.
           05  FILLER       PIC XX.
           05  AMOUNT       PIC S9(3)V99
                            COMP-3.
       66  ALIAS RENAMES CUST-ID THRU KIND.
"""
numbered = lambda layout, tail: "".join(
    f"{n * 100:06}{line[6:]:66}{tail}\n" for n, line in enumerate(layout.splitlines())
)
FORMS = {
    "clean": CLEAN,
    "lower case": CLEAN.lower(),
    "free": "\n".join(line.strip() + " *> remark" for line in CLEAN.splitlines()),
    "one line": " ".join(CLEAN.split()),
    "sequence numbers": numbered(CLEAN + "      * IT'S OVER", "CUST0010"),
    "numbers on the right": numbered(CLEAN, "00000010"),
    "past column 72": numbered(CLEAN.replace("PIC 9(3)", " " * 60 + "PIC 9(3)"), ""),
    "tabs": CLEAN.replace("           ", "\t\t").replace("      PIC", "\tPIC"),
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n") + "\x1a",
    "continued": CLEAN.replace("AMOUNT", "AMO\n      -    UNT").replace("'A. B'", "'A.\n      -    ' B'"),
    "from DB2": "  EXEC SQL DECLARE T TABLE (A CHAR(1)) END-EXEC.\n" + CLEAN,
    "no 01": CLEAN.split("\n", 1)[1],
    "no periods": CLEAN.replace(".\n", "\n"),
    "listing": "       WORKING-STORAGE SECTION.\n       EJECT\n      / PAGE\n"
    + CLEAN.replace("FILLER", "").replace("PIC 9", "PICTURE IS 9"),
}


@pytest.mark.parametrize("form", FORMS)
def test_copybook_as_people_have_it(site, form):
    assert decode(site, FORMS[form], E("007Axx") + packed(-150, 5)) == [{"cust_id": 7, "kind": "A", "amount": "-1.50"}]


@pytest.mark.parametrize(
    "layout, place",
    [
        ("01 R.\n  05 A PIC X(3).\n  05 B PIK X.", "line 3, column 8"),
        (numbered(CLEAN.replace("COMP-3", "COMP-9"), "CUST0010"), "line 7, column 29"),
        ("01 R.\n  05 A PIC 9(39).", "line 2, column 12: a number has at most 38"),
        ("01 R.\n  05 A PIC Q.", "line 2, column 12"),
        ("01 R.\n  05 A.\n  05 B PIC X.", "line 2, column 3: this item needs a PICTURE"),
        ("01 R.\n 05 A PIC X.\n 05 B REDEFINES C PIC X.", "line 3, column 7"),
        ("01 R.\n 05 A PIC X OCCURS 2 DEPENDING ON N.", "line 2, column 2: DEPENDING ON: the layout has no item n"),
        ("01 R.\n 05 A OCCURS 99999.\n  10 B PIC X(99999).", "past the limit"),
        ("01 R.\n COPY OTHER.", "line 2, column 2: COPY"),
        (CLEAN.encode("cp037"), "not as EBCDIC"),
        (CLEAN.encode("utf-16"), "UTF-16"),
        ("", "describes no item"),
    ],
    ids=range(12),
)
def test_bad_layout_is_an_error_with_its_place(site, layout, place):
    assert place in refusal(site, 2, layout, b"")


def test_digits_of_the_other_encoding_name_it(site):
    layout = "01 R. 05 N PIC 9(3)."
    assert "digits in ascii" in refusal(site, 1, layout, b"123")
    assert "digits in cp037" in refusal(site, 1, layout, E("123"), "--encoding", "ascii")
    assert "digits in" not in refusal(site, 1, layout, E("1#3"))


def test_bad_data_is_an_error_with_its_place(site):
    layout = "01 R. 05 T PIC XX. 05 N PIC S9(3) COMP-3 OCCURS 2."
    message = refusal(site, 1, layout, E("ab") + H("001C002C") + E("cd") + H("001C0A2C"))
    assert (
        "records.dat, record 2, item n(2) (PIC S9(3) COMP-3) at offset 4, byte 10 of the file: the bytes 0a2c"
        in message
    )
    message = refusal(site, 1, layout, bytes(20))
    assert "has 20 bytes" in message and "6 bytes a record" in message and "null" not in message
    assert "the record has 3 bytes, and the layout needs 4" in refusal(
        site, 1, layout, rdw([bytes(3)]), "--record-format", "rdw"
    )
    assert "it has 7 bytes, and the layout at most 6" in refusal(
        site, 1, layout, rdw([bytes(7)]), "--record-format", "rdw-inclusive"
    )
    assert "the record has 2 bytes" in refusal(site, 1, layout, E("ab") + b"\x15", "--record-format", "lines")
    assert "not text" in refusal(site, 1, "01 T PIC XX.", b"a\xe9", *ASCII)


def test_record_formats(site):
    values = ["a", "bcd", "ef"] * 40_000  # Past the reader's buffer.
    records = [text(value, 3) for value in values]
    blocks = rdw(rdw(records[at : at + 1000]) for at in range(0, len(records), 1000))
    for data, *words in [
        (b"".join(records), "fixed"),
        (rdw(records), "rdw"),
        (rdw(records, counts_itself=False), "rdw"),
        (blocks, "bdw"),
        (b"\x15".join(map(E, values)), "lines"),
        (b"\x0d\x25".join(records), "lines"),
        ("\n".join(values).encode() + b"\n\n", "lines", *ASCII),
        (("\ufeff" + "    \r\n".join(values) + "\r\n\x1a").encode(), "lines", *ASCII),
    ]:
        assert [record["t"] for record in decode(site, "01 T PIC XXX.", data, "--record-format", *words)] == values, (
            words
        )
    for counts_itself in (True, False):
        assert decode(site, "01 T PIC X(8).", rdw([text("a", 8)], counts_itself), "--record-format", "rdw") == [
            {"t": "a"}
        ]


def test_occurs_depending_on_padded_and_shifted(site):
    layout = "01 R. 05 N PIC 9. 05 V PIC XX OCCURS 0 TO 3 TIMES DEPENDING ON N INDEXED BY I. 05 TOTAL PIC S9(3) COMP-3."
    expected = [{"n": n, "v": ["ab"] * n, "total": 100 + n} for n in (0, 1, 3)]
    padded = [E(f"{n}{'ab' * n:6}") + packed(100 + n, 3) for n in (0, 1, 3)]
    shifted = [E(f"{n}{'ab' * n}") + packed(100 + n, 3) for n in (0, 1, 3)]
    assert decode(site, layout, b"".join(padded)) == expected
    for records in (padded, shifted):
        assert decode(site, layout, rdw(records), "--record-format", "rdw") == expected
    assert (
        decode(site, layout, b"".join(record.ljust(9, b"\x40") for record in shifted), "--depending", "shifted")
        == expected
    )
    assert "say with `depending`" in refusal(site, 1, layout, b"".join(record.ljust(9, b"\x40") for record in shifted))
    assert "count 4, but v occurs at most 3" in refusal(site, 1, layout, E("4ababab") + packed(1, 3))


def test_nested_occurs_with_counts_of_their_own(site):
    layout = """01 R. 05 N PIC 9. 05 G OCCURS 3 DEPENDING N. 10 M PIC 9. 10 V PIC X OCCURS 4 DEPENDING M. 10 Z PIC X.
        05 A. 10 CITY PIC X. 05 B. 10 CITY PIC X."""
    assert decode(site, layout, rdw([E("22ab!0?xy"), E("0xy")]), "--record-format", "rdw") == [
        {"n": 2, "g": [{"m": 2, "v": ["a", "b"], "z": "!"}, {"m": 0, "v": [], "z": "?"}], "a_city": "x", "b_city": "y"},
        {"n": 0, "g": [], "a_city": "x", "b_city": "y"},
    ]


def test_only_the_chosen_branch_is_decoded(site):
    layout = "01 R. 05 KIND PIC X. 05 NAME PIC XX. 05 AMOUNT REDEFINES NAME PIC S9(3) COMP-3."
    data = E("Tab") + E("N") + packed(5, 3)
    assert decode(site, layout, data, "--when", "AMOUNT=kind = 'N'") == [
        {"kind": "T", "name": "ab"},
        {"kind": "N", "amount": 5},
    ]
    assert decode(site, layout, data)[0] == {"kind": "T", "name": "ab", "amount": None}
    assert "item amount" in refusal(site, 1, layout, E("Nab"), "--when", "amount=kind = 'N'")


def test_sync_on_ibm(site):
    layout = "01 R. 05 A PIC X. 05 B PIC S9(18) COMP SYNC. 05 G OCCURS 2. 10 C PIC S9(4) COMP SYNC. 10 D PIC X."
    assert decode(site, layout, E("a...") + struct.pack(">q", 1) + H("0002") + E("x.") + H("0003") + E("y.")) == [
        {"a": "a", "b": 1, "g": [{"c": 2, "d": "x"}, {"c": 3, "d": "y"}]}
    ]


def random_item(dice):
    """Its clauses, and a function that gives a value as COBOL takes it."""
    usage = dice.choice(
        [
            "",
            "LEADING",
            "LEADING SEPARATE",
            "TRAILING SEPARATE",
            "COMP",
            "BINARY SYNC",
            "COMP-3",
            "COMP-4",
            "COMP-5",
            "COMP-X",
            "COMP-6",
            "edited",
            "COMP-2",
            "text",
        ]
    )
    if usage == "text":
        return "PIC X(9)", lambda: repr("".join(dice.choices("ab Z", k=dice.randint(0, 8))) + "!")
    if usage == "COMP-2":
        return usage, lambda: str(dice.randint(-9999, 9999) / 8)
    digits = dice.randint(1, 38 if usage in ("", "LEADING", "COMP-3") else 18)
    scale = dice.choice([0, dice.randint(0, digits)])
    signed = usage not in ("COMP-X", "COMP-6") and ("ING" in usage or usage == "edited" or dice.random() < 0.7)
    picture = "S" * signed + "9" * (digits - scale) + ("V" + "9" * scale if scale else "")
    if usage == "edited":
        whole = dice.choice("Z*") * (digits - scale) + "9" + ("." + "9" * scale if scale else "")
        picture, usage = dice.choice(["-" + whole, "+" + whole, whole + "-", "$" + whole + "CR", whole + "DB"]), ""

    def value():
        magnitude = str(dice.choice([0, 10**digits - 1, dice.randrange(10**digits)])).zfill(digits)
        return (
            "-" * (signed and dice.random() < 0.5)
            + magnitude[: digits - scale]
            + ("." + magnitude[digits - scale :] if scale else "")
        )

    return f"PIC {picture} {usage}", value


@pytest.mark.parametrize("seed, flags", [(1, []), (2, ["-fsign=EBCDIC"]), (3, ["-fbinary-size=2-4-8"])])
def test_random_records_written_by_gnucobol_read_back_exactly(site, seed, flags):
    dice = random.Random(seed)
    items = [random_item(dice) for _ in range(80)]
    rows = [[value() for _, value in items] for _ in range(12)]
    layout = "01 REC.\n" + "".join(f"05 F{n} {clauses}.\n" for n, (clauses, _) in enumerate(items))
    moves = "".join("".join(f"MOVE {value} TO F{n}\n" for n, value in enumerate(row)) + "WRITE REC\n" for row in rows)
    (site.folder / "write.cob").write_text(
        "IDENTIFICATION DIVISION. PROGRAM-ID. W. ENVIRONMENT DIVISION. INPUT-OUTPUT SECTION. FILE-CONTROL.\n"
        f'SELECT F ASSIGN TO "written" ORGANIZATION SEQUENTIAL. DATA DIVISION. FILE SECTION. FD F.\n{layout}'
        f"PROCEDURE DIVISION. OPEN OUTPUT F\n{moves}CLOSE F STOP RUN.\n"
    )
    subprocess.run(["cobc", "-xjw", "-free", *flags, "write.cob"], cwd=site.folder, check=True)
    found = decode(
        site, layout, (site.folder / "written").read_bytes(), *ASCII, "--dialect", "ibm" if seed == 3 else "gnucobol"
    )
    for row, record in zip(rows, found, strict=True):
        for (clauses, _), value, read in zip(items, row, record.values(), strict=True):
            assert (value[1:-1] == read) if "X(" in clauses else Decimal(value) == Decimal(str(read)), (
                clauses,
                value,
                read,
            )


def flat(record):
    """One of Cobrix's nested results in our form. It prints control characters as blanks."""
    members = {}
    for name, value in record.items():
        members |= (
            flat(value)
            if isinstance(value, dict)
            else {name.lower(): [flat(each) for each in value] if isinstance(value, list) else value}
        )
    return members


def same_as_published(ours, published):
    if isinstance(published, dict):
        return all(same_as_published(value, published[name]) for name, value in ours.items())
    if isinstance(published, list):
        return all(same_as_published(*pair) for pair in zip(ours, published, strict=True))
    return (
        Decimal(ours) == published
        if not isinstance(published, str)
        else "".join(filter(str.isprintable, ours)) == published
    )


@pytest.mark.parametrize(
    "data, copybook, results, words",
    [
        ("example.bin", "test1", "test1.txt", []),
        ("TRAN2.AUG31.DATA.dat", "test3", "test3.txt", []),
        (
            "COMP.DETAILS.FEB02.DATA.RDW.BE.dat",
            "test5",
            "test5b.txt",
            [
                "--record-format",
                "rdw",
                "--when",
                "contacts=segment_id = 'P'",
                "--when",
                "taxpayer_num=taxpayer_type = 'N'",
            ],
        ),
    ],
)
def test_cobrix_files_give_their_published_results(site, public_data, data, copybook, results, words):
    folder = public_data / "cobrix"
    ours = decode(site, (folder / f"{copybook}_copybook.cob").read_bytes(), (folder / data).read_bytes(), *words)
    published = [flat(json.loads(line, parse_float=Decimal)) for line in (folder / results).read_text().splitlines()]
    assert len(ours) >= len(published) >= 10
    for our, their in zip(ours, published, strict=False):
        assert same_as_published(our, their) and (words or our.keys() == their.keys()), (our, their)
    if words:
        assert (
            len(
                decode(
                    site, (folder / f"{copybook}_copybook.cob").read_bytes(), (folder / data).read_bytes(), *words[:2]
                )
            )
            == 1000
        )


@pytest.mark.parametrize(
    "ebcdic, lines, copybook", [("CUSTDATA", "custdata", "CVCUS01Y"), ("TCATBALF", "tcatbal", "CVTRA01Y")]
)
def test_carddemo_files_agree_in_both_forms(site, public_data, ebcdic, lines, copybook):
    folder = public_data / "carddemo"
    layout, published = (folder / f"{copybook}.cpy").read_bytes(), (folder / f"{lines}.txt").read_bytes()
    ours = decode(site, layout, (folder / f"AWS.M2.CARDDEMO.{ebcdic}.PS").read_bytes())
    assert ours == decode(site, layout, published, *ASCII, "--record-format", "lines") and len(ours) == 50
    assert [next(iter(record.values())) for record in ours] == [
        int(line[: 9 if lines == "custdata" else 11]) for line in published.splitlines()
    ]
