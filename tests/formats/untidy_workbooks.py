"""Seeded workbooks with every kind of cell, in the spellings of the programs that write them, and with damage."""

import io
import random
import zipfile

MAIN = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
LINKS = "http://schemas.openxmlformats.org/officeDocument/2006/relationships"

FORMATS = ["General", "0.00", "d/m/y", "d/m/y h:mm", "h:mm", "[h]:mm", "00000", r"000\-00", "0#"]
TEXTS = [
    "a", "Köln", "東京", "😀", " ", "\u2003\x85", "\u200b", "", "a &amp; b", "&lt;c&gt;", "a > b", "&#233;&#xE9;",
    "two\r\nlines", "a\r", "\nb", "&#13;", "_x000D_", "_x005F_x0041_", "_xD83D_", "_x00", "41_", '"q" \\', "007", "v t",
    "Total", "x" * 300,
]  # fmt: skip
NUMBERS = [
    "0", "-0", "-0.0", "007", "15.0", "1E+3", "1e-7", "1e22", "1e-320", "1.2E-3", "5.0000000000000001E-3", "+5", " 5 ",
    "1_0", ".5", "5.", "٣", "59", "60", "60.9999999999", "61", "0.99999999999", "-1", "1.5", "9999", "10000.25",
    "2956999.9999999999", "2958465", "2958466", "46024.999999999", "9007199254740991", "9007199254740993",
    "-9007199254740993", "9223372036854775808", "1.1000000000000001", "1.1000000000000002", "1.10000000000000000",
    "3.0000000000000000001", "0.12345678901234567890123", "1234567890123456.7", "0.00000000578703703",
]  # fmt: skip
DAMAGE = [
    "<", ">", "&", '"', "/", " ", "\x01", "\ufffe", "]]>", "&#0;", "&nbsp;", "<!-- </row> -->", "<![CDATA[</row>]]>",
    "<?pi </si>?>", "<v>1</v>", "<c/>", "</c>", "<t>", ' r="B7"', ' s="2"', ' t="s"', "9", "A", "x", "e", "-", "\udcff",
]  # fmt: skip


def related(targets):
    each = (f'<Relationship Id="{kind}" Type="{LINKS}/{kind}" Target="{to}"/>' for kind, to in targets.items())
    return f"<Relationships>{''.join(each)}</Relationships>"


def zipped(parts, compression=zipfile.ZIP_STORED):
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w", compression, compresslevel=1) as archive:
        for name, text in parts.items():
            archive.writestr(name, text.encode(errors="surrogateescape"))
    return file.getvalue()


def package(sheet, styles, strings, *, settings="", compression=zipfile.ZIP_STORED):
    """A workbook of one sheet, from the XML of its parts."""
    links = {"worksheet": "/xl/sheet.xml", "styles": "styles.xml", "sharedStrings": "strings.xml"}
    parts = {
        "[Content_Types].xml": "<Types/>",
        "_rels/.rels": related({"officeDocument": "xl/workbook.xml"}),
        "xl/_rels/workbook.xml.rels": related(links),
        "xl/workbook.xml": f'<workbook xmlns="{MAIN}" xmlns:r="{LINKS}">{settings}'
        '<sheets><sheet name="S" r:id="worksheet"/></sheets></workbook>',
        "xl/styles.xml": styles,
        "xl/strings.xml": strings,
        "xl/sheet.xml": sheet,
    }
    return zipped(parts, compression)


class UntidyWorkbook:
    def __init__(self, seed):
        self.random = chance = random.Random(seed)
        self.oddness = chance.choice([0, 0.02, 0.3])
        self.order = chance.choice(["rst", "rst", "rst", "rts", "tsr", "srt"])
        self.gap = chance.choice(["", "", "", "\n  "])
        self.kinds = [self.whole, self.fraction, self.moment, self.shared, self.inline, self.formula, self.other]
        self.strings = [f"<si>{self.rich_text()}</si>" for _ in range(40)] + ["<si/>"]

    def is_odd(self):
        return self.random.random() < self.oddness

    def text(self):
        text = self.random.choice(TEXTS) if self.is_odd() else f"text {self.random.randrange(1000)}"
        return self.random.choice(["<t>", '<t xml:space="preserve">']) + text + "</t>"

    def rich_text(self):
        if not self.is_odd():
            return self.text()
        font = '<rPr><b/><sz val="11"/><color theme="1" tint="0.5"/><rFont val="Calibri"/><vertAlign val="x"/></rPr>'
        return self.random.choice([
            f"<r>{self.text()}</r>{self.gap}<r>{font}{self.text()}</r>",
            f'{self.text()}<rPh sb="0" eb="1">{self.text()}</rPh><phoneticPr fontId="1"/>',
            f'{self.text()}<phoneticPr fontId="1" type="noConversion"/>',
            "<t/>",
            "",
        ])  # fmt: skip

    def number(self, usual, styles):
        if self.is_odd():
            usual, styles = self.random.choice(NUMBERS), range(len(FORMATS) + 1)
        return self.random.choice(styles), self.random.choice([None, "n"]), f"<v>{usual}</v>"

    def whole(self, cell):
        return self.number(self.random.randrange(-5, 10**5), [None, 0, 1] if cell[0] < "C" else [6])

    def fraction(self, cell):
        value = round(self.random.uniform(-9, 99), self.random.choice([0, 2, 20])) * self.random.choice([1, 1, 1e-6])
        return self.number(self.random.choice(["%r", "%.15g", "%.16G", "%.17G", "%.19f"]) % value, [None, 1])

    def moment(self, cell):
        day, clock = self.random.randrange(20000, 50000), self.random.randrange(172_800_000) / 172_800_000
        return self.number(*[(day, [2]), (day + clock, [3]), (clock, [4]), (day + clock, [2, 5])][ord(cell[0]) % 4])

    def shared(self, cell):
        return self.random.choice([None, 2]), "s", f"<v>{self.random.randrange(len(self.strings))}</v>"

    def inline(self, cell):
        return None, "inlineStr", f"<is>{self.gap}{self.rich_text()}</is>"

    def formula(self, cell):
        formulas = ["<f>A1&amp;B1</f>", '<f t="shared" si="0"/>', '<f aca="false">SUM(A1:B1)</f>', "<f></f>"]
        results = [(None, "<v>2</v>"), ("str", "<v>a</v>"), ("str", "<v/>"), (None, "<v></v>"), ("str", ""), (None, "")]
        kind, result = self.random.choice(results if self.is_odd() else results[:1])
        return None, kind, self.random.choice(formulas) + self.gap * bool(self.gap and kind) + result

    def other(self, cell):
        values = [("b", "1"), ("b", "0"), ("e", "#N/A"), ("d", "2026-01-02T03:04:05.6"), ("d", "03:04"), ("d", " ")]
        kind, value = self.random.choice([*values, *(("str", text) for text in TEXTS)] if self.is_odd() else values[:2])
        return None, kind, f"<v>{value}</v>"

    def cell(self, name, style, kind, content):
        values = {"r": name, "s": style, "t": kind}
        attributes = "".join(f' {key}="{values[key]}"' for key in self.order if values[key] is not None)
        return f"<c{attributes}>{self.gap}{content}</c>{self.gap}" if content else f"<c{attributes}/>"

    def rows(self):
        chance, number = self.random, 1
        columns = {letter: chance.choice(self.kinds) for letter in chance.choice(["AB", "ABCDE", "BCD", ["Z", "AA"]])}
        yield 1, [self.cell(f"{letter}1", None, "inlineStr", f"<is><t>name {letter}</t></is>") for letter in columns]
        for _ in range(chance.choice([5, 130, 160])):
            number += 1 + (self.is_odd() and chance.random() < 0.1)
            cells = {
                letter: (chance.choice(self.kinds) if self.is_odd() else kind)(f"{letter}{number}")
                for letter, kind in columns.items()
                if not self.is_odd()
            }
            if self.is_odd():
                cells[chance.choice([*columns, "AC"])] = (1, None, chance.choice(["", "", "<v>1</v>"]))
            order = sorted(cells, key=lambda letter: (len(letter), letter), reverse=chance.random() < 0.001)
            yield number, [self.cell(f"{letter}{number}", *cells[letter]) for letter in order]
        if chance.random() < 0.3:
            letter = chance.choice([*columns])
            total = chance.choice(["SUM(", "SUBTOTAL(109,"]) + f"{letter}2:${letter}${number})"
            yield number + 1, [self.cell(f"{letter}{number + 1}", None, None, f"<f>{total}</f><v>123456789</v>")]

    def damaged(self, xml):
        if self.random.random() < 0.2:
            at = self.random.randrange(len(xml))
            xml = xml[:at] + self.random.choice([*DAMAGE, "", ""]) + xml[at + self.random.choice([0, 0, 1, 4]) :]
        return xml

    def to_bytes(self):
        more = self.random.choice(["", ' spans="1:5" x14ac:dyDescent="0.25"', ' customFormat="false" ht="12.8"'])
        rows = "".join(
            f'<row r="{number}"{more}>{self.gap}{"".join(cells)}</row>' if cells else f'<row{more} r="{number}"/>'
            for number, cells in self.rows()
        )
        codes = "".join(f'<numFmt numFmtId="{164 + at}" formatCode="{code}"/>' for at, code in enumerate(FORMATS))
        styles = "".join(f'<xf numFmtId="{164 + at}"/>' for at in range(len(FORMATS)))
        declaration = self.random.choice(["", "\ufeff", '<?xml version="1.0" encoding="UTF-8" standalone="yes"?>\r\n'])
        return package(
            settings=f'<workbookPr date1904="{self.random.choice("001")}"/>',
            styles=f"<styleSheet><numFmts>{codes}</numFmts><cellXfs>{styles}</cellXfs></styleSheet>",
            strings=f'{declaration}<sst xmlns="{MAIN}">{self.damaged(self.gap.join(self.strings))}</sst>',
            sheet=f'{declaration}<worksheet xmlns="{MAIN}" xmlns:x14ac="urn:x"><dimension ref="A1"/>'
            f"<sheetData>{self.damaged(rows)}</sheetData><extLst><row></row></extLst></worksheet>",
        )
