"""The XML of a PMML file, with no entities."""

import re
from xml.etree.ElementTree import Element, TreeBuilder
from xml.sax import ContentHandler, SAXParseException
from xml.sax.xmlreader import AttributesImpl

from defusedxml import DefusedXmlException, sax

from app.formats.limits import Limits
from treegraft_models.errors import ModelError, unreadable

_ITEM = re.compile(r'"((?:\\"|[^"])*+)"|(\S+)')


class _Builder(ContentHandler):
    """Leaves out namespaces, which differ with the version of PMML."""

    def __init__(self) -> None:
        self.tree = TreeBuilder()

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self.tree.start(name.rpartition(":")[2], dict(attrs.items()))

    def endElement(self, name: str) -> None:
        self.tree.end(name.rpartition(":")[2])

    def characters(self, content: str) -> None:
        self.tree.data(content)


def parse(content: bytes, limits: Limits) -> Element:
    limits.check("nodes", content.count(b"<") - content.count(b"</"), "The model")
    builder = _Builder()
    try:
        sax.parseString(content, builder, forbid_dtd=True)
    except DefusedXmlException:
        raise ModelError("The XML has a DOCTYPE, which PMML does not need. Delete it.") from None
    except SAXParseException as error:
        place = f"line {error.getLineNumber()}, column {error.getColumnNumber()}"
        raise ModelError(f"The XML is not valid at {place}: {error.getMessage()}.") from None
    root = builder.tree.close()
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
