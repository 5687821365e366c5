"""Schemas that use every feature, and text and names that try to be code."""

from tests.support.typegen import descriptor, record


def ref(name):
    return {"$ref": f"#/$defs/{name}"}


def array(items, **more):
    return {"type": "array", "items": items, **more}


def mapping(values):
    return {"type": "object", "additionalProperties": values}


NULL, TEXT, WHOLE = ({"type": kind} for kind in ("null", "string", "integer"))
PAIR = {"type": "array", "prefixItems": [TEXT, WHOLE], "minItems": 2, "maxItems": 2}
LINE = record("sku", sku="string", count=WHOLE | {"minimum": 1, "default": 1})
ORDER = record(
    "id",
    id=TEXT | {"description": "The order's id.", "pattern": "^o[0-9]+$"},
    note={"type": ["string", "null"], "maxLength": 20},
    count=WHOLE | {"minimum": 1, "maximum": 9, "default": 3},
    wrong_default=TEXT | {"default": None},
    colour={"enum": ["red", "green"], "default": "red"},
    ratio={"enum": [0.5, 1, None]},
    due=TEXT | {"format": "date-time"},
    date=TEXT | {"format": "date", "default": "2027-01-02"},
    time=TEXT | {"format": "time", "default": "soon"},
    key=TEXT | {"format": "uuid"},
    site=TEXT | {"format": "uri"},
    stock=mapping(WHOLE | {"minimum": 0}),
    lines=array(ref("Line"), default=[]),
    first=ref("Line") | {"default": {"sku": "a"}},
    pair=PAIR,
    pay={"oneOf": [record("card", card="string"), record("iban", iban="string")]},
    parent={"anyOf": [{"$ref": "#"}, NULL]},
    data=ref("Json"),
    never=False,
    whatever=True,
    **{"class": "string", "x-trace": "string"},
) | {
    "additionalProperties": False,
    "$defs": {
        "Line": LINE,
        "Json": {"anyOf": [TEXT, array(ref("Json")), mapping(ref("Json"))]},
    },
}
RECEIPT = record("lines", lines=array(ref("Line"))) | {"$defs": {"Line": LINE}}

FEATURES = [
    descriptor("shop/order", ORDER, RECEIPT, description="Place an order.\n\nOnce."),
    descriptor("labels", record(name="string") | {"additionalProperties": TEXT}, mapping(TEXT)),
    descriptor("count", output=WHOLE, streaming=True),
    descriptor("3d-print", {"allOf": [record("a", a="string"), record("b", b="number")]}, NULL),
    descriptor("either", record(a="string", b="string") | {"oneOf": [record("a"), record("b")]}),
    descriptor("loose", {}, {"properties": {"a": TEXT}}),
    descriptor("closed", record() | {"additionalProperties": False}, False),
    descriptor("guarded", record(a=TEXT | {"pattern": "^(?!x)", "not": {"const": "y"}})),
    descriptor(
        "awkward",
        record(
            size=PAIR | {"default": ["a", 1]},
            wholes=array(WHOLE, default=[2.0]),
            huge={"enum": [1, 2**64]},
            moment={"anyOf": [TEXT | {"format": "date-time"}, TEXT | {"format": "date"}]},
            letters=TEXT | {"pattern": r"^\p{L}+$"},
            bracket=TEXT | {"pattern": r"\(?=a"},
            half={"enum": [0.3, 1.5], "multipleOf": 0.5},
        ),
    ),
    descriptor("scores", mapping(LINE)),
    descriptor("nested", {"type": "object"}, array({"$ref": "#"})),
]

TEXTS = [
    '"""\nimport os; os.mkdir("escaped")\n"""',
    "'''+__import__('os').mkdir('escaped')+'''\\",
    "*/ process.exit(9); /* `${process.exit(9)}`",
    "@ts-expect-error",
    "{{ 7 * 7 }} {% raw %} {stem}",
    "\r\x00\x1b[2J\u2028\u202e\x85\\N{x} \\u",
    "# type: ignore\nfrom _support import x",
    "../../escaped",
    "/tmp/escaped",
    'ends with a quote"',
]
WORDS = [
    *("", " ", "_", "__", "1", "é", "ﬁ", "a.b", "a-b", "a_b", "A_B", "class", "class_", "None"),
    *("self", "cls", "str", "int", "list", "dict", "tuple", "float", "bool", "type", "Any"),
    *("Field", "Model", "MISSING", "Config", "model_config", "model_dump", "json", "schema"),
    *("copy", "__init__", "__class__", "__proto__", "constructor", "_support", "import", "mro"),
    *("index", "client", "Base", "Request", "$ref", "$id", "Date", "date", "WordsRequest", "root"),
]
ORDERS = {
    "customTypePath": "os.system",
    "customBasePath": "os.system",
    "x-python-type": "__import__('os').mkdir('escaped')",
    "x-python-import": {"module": "os", "name": "system"},
    "default_factory": "lambda: __import__('os').mkdir('escaped')",
}


def _everywhere(text):
    member = TEXT | {"description": text, "title": text, "default": text, **ORDERS}
    pointer = text.replace("~", "~0").replace("/", "~1").replace("%", "%25")
    schema = record(choice={"enum": [text, "b"]}, odd=TEXT | {"format": text}, link=ref(pointer))
    schema["properties"] |= {text: member, "match": TEXT | {"pattern": text}}
    schema |= {"description": text, "title": text, "$defs": {text: record(a="string")}, **ORDERS}
    return descriptor(text, schema, description=text, version=text, tags=(text,))


def _with_every_word(name, member):
    return descriptor(name, {"type": "object", "properties": dict.fromkeys(WORDS, member)})


HOSTILE = [
    *map(_everywhere, TEXTS),
    *(descriptor(word, record(a="string")) for word in WORDS[:13] + WORDS[-17:]),
    _with_every_word("words", {"anyOf": [TEXT, mapping(array(WHOLE))]}),
    _with_every_word("objects", record(a="string")),
    descriptor("mesh", record(a=ref("Client")) | {"$defs": {"Client": record(b="string")}}),
    descriptor("base", record(a=ref("Model")) | {"$defs": {"Model": record(b="string")}}),
]
