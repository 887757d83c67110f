"""Every relative link in the manual leads to a file, and to a heading if it names one."""

import re
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

ROOT = Path(__file__).parents[1]
PATTERNS = "*.md", "docs/*.md", "docker/*.md", "examples/**/*.md", "benchmarks/*.md"
PAGES = sorted(page for pattern in PATTERNS for page in ROOT.glob(pattern))


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`]*`", "", prose(page)))
    return [target for target in targets if not urlsplit(target).scheme]


def anchors(page):
    """As GitHub makes them from the headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = unquote(link).partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_resolves(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    pages = {f"docs/{page.name}" for page in ROOT.glob("docs/*.md")}
    assert pages - set(links(ROOT / "README.md")) == set()
