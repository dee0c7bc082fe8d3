"""The XML of a PMML file, with no entities."""

import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from app.platform.limits import Limits
from treegraft_models.errors import ModelError, unreadable

_ITEM = re.compile(r'"((?:\\"|[^"])*+)"|(\S+)')


def parse(content: bytes, limits: Limits) -> Element:
    """Namespaces differ with the version of PMML, so they are left out. A DOCTYPE could define entities."""

    def refuse_doctype(*_: object) -> None:
        raise ModelError("The XML has a DOCTYPE, which PMML does not need. Delete it.")

    limits.check("nodes", content.count(b"<") - content.count(b"</"), "The model")
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.StartDoctypeDeclHandler = refuse_doctype
    parser.StartElementHandler = lambda name, attributes: builder.start(name.rpartition(":")[2], attributes)
    parser.EndElementHandler = lambda name: builder.end(name.rpartition(":")[2])
    parser.CharacterDataHandler = builder.data
    try:
        parser.Parse(content, True)
    except expat.ExpatError as error:
        place = f"line {error.lineno}, column {error.offset}"
        raise ModelError(f"The XML is not valid at {place}: {expat.ErrorString(error.code)}.") from None
    root = builder.close()
    if root.tag != "PMML":
        raise ModelError(f"The model is XML, but not PMML: it opens with {root.tag[:60]!r}.")
    return root


def parts(element: Element) -> list[Element]:
    return [child for child in element if child.tag not in ("Extension", "Decisions")]


def array(element: Element) -> list[str]:
    """The items of the element's Array."""
    found = _ITEM.findall(element.findtext("Array", ""))
    return [bare or quoted.replace('\\"', '"') for quoted, bare in found]


def refuse_attributes(element: Element, *names: str) -> None:
    for name in names:
        if name in element.attrib:
            raise unreadable(f"a {element.tag} with", name)
