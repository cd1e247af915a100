"""GOT-OCR 2."""

from vlmconvert.families._facts import Family, Window
from vlmconvert.families._submodels import PLAIN

FAMILY = Family("got_ocr2", "GOT-OCR 2", PLAIN, transformers=Window(highest="4.57.6"))
