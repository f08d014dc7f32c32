"""XPath on the tree that a browser would build, so that a path copied from one holds, `tbody` and all."""

import re
from contextlib import suppress
from typing import Any

from lxml import etree
from selectolax.lexbor import LexborNode

from core.errors import PipedeckError

_UNFIT_FOR_XML = re.compile(r"[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")


class Twin:
    """A copy of a page in lxml, which has XPath. Its own parser would mend broken HTML in other ways."""

    def __init__(self, root: LexborNode) -> None:
        self._elements = {root.mem_id: etree.HTMLParser().makeelement("html")}
        self._nodes: dict[Any, LexborNode] = {}
        waiting = [root]
        while waiting:
            node = waiting.pop()
            self._nodes[self._elements[node.mem_id]] = node
            waiting += self._copy_content(node)

    def find(self, within: LexborNode, path: str) -> list[Any]:
        """Elements, as the page's own nodes, and texts. An attribute's text has its name in `attrname`."""
        try:
            found = self._elements[within.mem_id].xpath(path)
        except etree.XPathError as error:
            raise PipedeckError(
                f"The XPath {path} cannot be used: {error}.", "Only XPath 1.0 is known."
            ) from error
        if isinstance(found, list):
            return [self._nodes.get(each, each) for each in found]
        if isinstance(found, float):
            return [f"{found:.15g}"] if found == found else []
        return [str(found).lower()] if isinstance(found, bool) else list(filter(None, [found]))

    def _copy_content(self, node: LexborNode) -> list[LexborNode]:
        """Gives the child elements."""
        element, children = self._elements[node.mem_id], list[LexborNode]()
        for name, value in node.attributes.items():
            with suppress(ValueError):  # No path could name it.
                element.set(name, _UNFIT_FOR_XML.sub(" ", value or ""))
        last = None
        for child in node.iter(include_text=True):
            if child.is_element_node:
                last = etree.SubElement(element, re.sub(r"[^\w:-]", "_", child.tag or "_"))
                self._elements[child.mem_id] = last
                children.append(child)
            elif child.is_text_node and last is None:
                element.text = (element.text or "") + _UNFIT_FOR_XML.sub(" ", child.text_content or "")
            elif child.is_text_node and last is not None:
                last.tail = (last.tail or "") + _UNFIT_FOR_XML.sub(" ", child.text_content or "")
        return children
