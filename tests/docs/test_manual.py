import re
from urllib.parse import urlsplit

import pytest

from haizead.model.states import TRANSITIONS
from tests.docs import state_diagram
from tests.docs.examples import examples, with_real_output
from tests.docs.markdown import PAGES, anchors, code_blocks, links
from tests.support.processes import ROOT, make_certificate, run

TEXTS = {page: (ROOT / page).read_text() for page in PAGES}


def configurations(text):
    """The YAML blocks that no example uses."""
    return [block.text for block in code_blocks(text) if block.language == "yaml" and not block.options]


@pytest.mark.parametrize("page", [page for page in PAGES if examples(TEXTS[page])])
def test_examples_print_what_the_page_shows(page, tmp_path):
    printed = with_real_output(TEXTS[page], tmp_path)
    assert printed == TEXTS[page], f"if the change is meant: python -m tests.docs.examples {page}"


@pytest.mark.parametrize("page", [page for page in PAGES if configurations(TEXTS[page])])
def test_configurations_are_valid(page, tmp_path):
    make_certificate(tmp_path / "etc")
    for text in configurations(TEXTS[page]):
        (tmp_path / "etc/haizea.yaml").write_text(text + "users: {alice: {}}" * ("users" not in text))
        result = run("haizead", "check-config", "--config", tmp_path / "etc/haizea.yaml")
        assert result.returncode == 0, text + result.stdout + result.stderr


@pytest.mark.parametrize("page", PAGES)
def test_links_and_anchors_resolve(page):
    def resolves(link):
        target = (ROOT / page).parent / link.path if link.path else ROOT / page
        return target.exists() and (not link.fragment or link.fragment in anchors(target.read_text()))

    local = [link for link in map(urlsplit, links(TEXTS[page])) if not link.scheme]
    assert [link.geturl() for link in local if not resolves(link)] == []


def test_the_index_links_every_page():
    linked = {f"docs/{urlsplit(link).path}" for link in links(TEXTS["docs/README.md"])}
    assert {page for page in PAGES if page.startswith("docs/")} - linked == {"docs/README.md"}


def test_the_state_diagram_is_made_from_the_table():
    text = state_diagram.PAGE.read_text()
    assert state_diagram.with_current_diagram(text) == text, "run python -m tests.docs.state_diagram"


def test_the_state_diagram_has_each_transition_once():
    drawn = [
        (state, target)
        for source, targets in re.findall(r"(\S+) --> (.+)", state_diagram.diagram())
        for state in state_diagram.states_in(source)
        for target in targets.split(" & ")
    ]
    assert sorted(drawn) == sorted((state, target) for state, targets in TRANSITIONS.items() for target in targets)
