"""Removing the navigation, sidebars, header and footer of a web page.

An element is removed only on evidence in its markup. Everything else is content, also outside <main>.
"""

import re
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from selectolax.lexbor import LexborHTMLParser, LexborNode

_NAVIGATION_SELECTOR = ":is(nav,search,[role=navigation],[role=search],[role=banner],[role=contentinfo])"
_CANDIDATE_SELECTOR = (
    f":is({_NAVIGATION_SELECTOR},header,footer,aside,[role=complementary],:is(div,ul,ol,table,td,a):is([class],[id]))"
)
# Class names and ids. The first pattern matches a whole name, and the second any word of one.
_PAGE_CHROME_NAME = re.compile(
    r"(?:^|\s)(?:(?:site|page|global)[-_]?footer|(?:site|global)[-_]?header|footer|masthead|nav(?:header|footer)"
    r"|cookie[-_]?(?:banner|consent|notice)|skip[-_]?(?:link|to[-_]?content))(?:\s|$)"
)
_NAVIGATION_NAME = re.compile(r"sidebar|breadcrumb|(?<![a-z])(?:(?:top|side)?nav(?:bar|igation)?|menu|header)(?![a-z])")
_SIDEBAR_NAME = re.compile(r"(?:^|\s)(?:sidebar|header)(?:\s|$)")
_NAME_KEYWORD = re.compile("nav|menu|side|bread|foot|head|cookie|skip")
_MIN_LINK_RATIO = 0.5


def remove_boilerplate(tree: LexborHTMLParser) -> None:
    """Detach the boilerplate elements from `tree`."""
    if (body := tree.body) is None:
        return
    roots = _find_content_roots(body)
    root_ancestors = _collect_ancestors(roots)
    content_ids = {node.mem_id for root in roots for node in root.css(_CANDIDATE_SELECTOR)}
    section_parts = {node.mem_id for node in body.css(":is(article,section,blockquote,figure) :is(header,footer)")}
    headings = body.css("h1")
    # A header that has the only <h1> holds the page's title. A site's name is a link to its home page.
    title_ancestors = _collect_ancestors(headings if len(headings) == 1 and not headings[0].css_first("a") else [])
    prose_length: int | None = None
    removed_ids: set[int] = set()
    for node in body.css(_CANDIDATE_SELECTOR):
        if node.mem_id in removed_ids or node.mem_id in root_ancestors or node.mem_id in title_ancestors:
            continue
        in_content = node.mem_id in content_ids or node.mem_id in section_parts
        if not _is_boilerplate(node, in_content=in_content, has_root=bool(roots)):
            continue
        if in_content or not roots:
            # An element that lacks its end tag contains the rest of the page.
            prose_length = _measure_prose(body) if prose_length is None else prose_length
            if 2 * _measure_prose(node) > prose_length and not _is_link_list(node):
                continue
        removed_ids.update(descendant.mem_id for descendant in node.css(_CANDIDATE_SELECTOR))
        node.insert_before(" ")
        node.decompose(recursive=False)


def _find_content_roots(body: LexborNode) -> list[LexborNode]:
    """Return the elements that the page declares as its content, unless they are blank."""
    for selector in (":is(main,[role=main])", "article:not(:is(aside,nav,footer,article) article)"):
        if roots := [node for node in body.css(selector) if node.text().strip()]:
            return roots
    return []


def _collect_ancestors(nodes: list[LexborNode]) -> set[int]:
    """Return the `mem_id` of each of `nodes` and of their ancestors."""
    ancestor_ids: set[int] = set()
    for start in nodes:
        node: LexborNode | None = start
        while node is not None and node.mem_id not in ancestor_ids:
            ancestor_ids.add(node.mem_id)
            node = node.parent
    return ancestor_ids


def _is_boilerplate(node: LexborNode, *, in_content: bool, has_root: bool) -> bool:
    tag, attributes = node.tag, node.attributes
    role = attributes.get("role") or ""
    if tag in ("nav", "search") or role in ("navigation", "search", "banner", "contentinfo"):
        return True
    if tag in ("header", "footer"):
        return not in_content
    names = f"{attributes.get('class') or ''} {attributes.get('id') or ''}".lower()
    if tag == "aside" or role == "complementary":
        is_note = "note" in role or "note" in names
        return not in_content and not is_note and (has_root or _is_link_list(node))
    if not _NAME_KEYWORD.search(names) or "section" in names.split():  # A section's id is made from its heading.
        return False
    if not in_content and (_PAGE_CHROME_NAME.search(names) or (has_root and _SIDEBAR_NAME.search(names))):
        return tag != "td"
    if tag == "a" or not _NAVIGATION_NAME.search(names):
        return False
    return (not in_content or "breadcrumb" in names) and _is_link_list(node)


def _measure_text(node: LexborNode) -> int:
    return len(node.text(strip=True))


def _measure_prose(node: LexborNode) -> int:
    """Return the length of the text of `node` that is outside links."""
    return _measure_text(node) - sum(map(_measure_text, node.css("a:is([href],:not([name],[id]))")))


def _is_link_list(node: LexborNode) -> bool:
    return _measure_prose(node) <= (1 - _MIN_LINK_RATIO) * _measure_text(node)
