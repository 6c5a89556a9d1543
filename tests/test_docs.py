"""The manual's links, and the files that docs/architecture.md names."""

import re

import pytest

from mpsim.pipeline.core.files import PACKAGE_ROOT

PAGES = [PACKAGE_ROOT / "README.md", PACKAGE_ROOT / "CHANGELOG.md", *sorted(PACKAGE_ROOT.glob("docs/*.md"))]


def anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    broken = []
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(f"{path}#{anchor}")
    assert broken == []


def test_the_architecture_names_files_that_exist():
    text = (PACKAGE_ROOT / "docs" / "architecture.md").read_text("utf-8")
    names = re.findall(r"`(\w[\w/]*/\w+\.py)`", text)
    assert len(names) > 20
    assert [name for name in names if not any((PACKAGE_ROOT / top / name).exists() for top in ("", "pipeline"))] == []
