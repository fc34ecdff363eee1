"""Draws a lease's states from their table. `python -m tests.docs.state_diagram` rewrites the manual's diagram."""

from haizead.model.states import FINAL, TRANSITIONS
from tests.docs.markdown import code_blocks, with_blocks_replaced
from tests.support.processes import ROOT

PAGE = ROOT / "docs/concepts.md"

# Frames hold states and other frames. A transition that all states in a frame have is drawn once, from the frame.
FRAMES = {
    "accepted": ["queued", "scheduled", "staging", "started"],
    "staging": ["preparing", "ready"],
    "started": ["active", "suspending", "suspended", "migrating", "resuming", "resumed-ready"],
}


def states_in(name):
    return [state for member in FRAMES[name] for state in states_in(member)] if name in FRAMES else [name]


def diagram():
    framed = {member for members in FRAMES.values() for member in members}
    outermost = [name for name in (*TRANSITIONS, *FRAMES) if name not in framed]
    lines = [line for name in outermost for line in _shapes(name)]
    lines += [line for name in outermost for line in _arrows(name, drawn=set())]
    return "flowchart TD\n" + "".join(f"    {line}\n" for line in lines)


def with_current_diagram(text):
    (block,) = (block for block in code_blocks(text) if block.language == "mermaid")
    return with_blocks_replaced(text, [(block, diagram())])


def _shapes(name):
    if name in FRAMES:
        inside = (f"    {line}" for member in FRAMES[name] for line in _shapes(member))
        return [f'subgraph {name} [" "]', *inside, "end"]
    return [f"{name}([{name}])" if name in FINAL else name]


def _arrows(name, drawn):
    targets = set.intersection(*(TRANSITIONS[state] for state in states_in(name))) - drawn
    if targets:
        yield f"{name} --> {' & '.join(sorted(targets))}"
    for member in FRAMES.get(name, ()):
        yield from _arrows(member, drawn | targets)


if __name__ == "__main__":
    PAGE.write_text(with_current_diagram(PAGE.read_text()))
