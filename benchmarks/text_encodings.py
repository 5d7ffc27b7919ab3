"""Which library reads the most tables rightly? `python benchmarks/text_encodings.py`

The tables are made of the translations in /usr/share/locale, and saved as a spreadsheet of each country would.
It compares those of the four libraries that are installed.
"""

import gettext
import random
from collections import Counter, defaultdict
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from xilkit._readers.text_files import ENCODINGS

REGIONS = {
    "Western": ("cp1252", ["de", "fr", "es"]),
    "Central European": ("cp1250", ["cs", "pl", "hu"]),
    "Turkish": ("cp1254", ["tr"]),
    "UTF-8": ("utf-8", ["de", "cs", "tr"]),
    "UTF-16": ("utf-16", ["de", "cs", "tr"]),
}
LIBRARIES = {
    "chardet": lambda module, data: module.detect(data, include_encodings=ENCODINGS)["encoding"],
    "charset_normalizer": lambda module, data: module.detect(data)["encoding"],
    "cchardet": lambda module, data: module.detect(data)["encoding"],
    "chardetng_py": lambda module, data: module.detect(data, allow_utf8=True),
}


def sentences(language, encoding):
    found = set()
    for path in Path("/usr/share/locale", language).glob("LC_MESSAGES/*.mo"):
        with suppress(Exception), open(path, "rb") as file:
            found |= {" ".join(text.split()) for text in gettext.GNUTranslations(file)._catalog.values()}
    fitting = (text for text in found if text.encode(encoding, "replace").decode(encoding) == text)
    return sorted(text for text in fitting if 20 < len(text) < 200 and not text.isascii())


def tables(encoding, languages, draw):
    """100 tables of 20 texts, and 100 of pictures' labels, in which only three words have accents."""
    pools = [sentences(language, encoding) for language in languages]
    for number in range(100):
        texts = draw.sample(pools[number % len(pools)], 20)
        yield "texts", "text;label\n" + "".join(f"{text};{row % 2}\n" for row, text in enumerate(texts))
        words = [word for text in texts for word in text.split() if word.isalpha() and not word.isascii()][:3]
        yield "labels", "file;label\n" + "".join(f"{row}.jpg;{words[row % len(words)]}\n" for row in range(60))


if __name__ == "__main__":
    modules, right = {name: import_module(name) for name in LIBRARIES if find_spec(name)}, defaultdict(Counter)
    for region, (encoding, languages) in REGIONS.items():
        for form, table in tables(encoding, languages, random.Random(0)):
            data = table.encode(encoding)
            for name, module in modules.items():
                with suppress(UnicodeError, LookupError, TypeError):
                    right[region, form][name] += data.decode(LIBRARIES[name](module, data)) == table
    for (region, form), counts in right.items():
        print(f"{region:17}{form:7}", *(f"{name} {counts[name]:3}" for name in modules), sep="   ")
