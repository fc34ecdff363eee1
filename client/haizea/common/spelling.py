"""Which spellings are the same word, and which word a slip of the fingers was meant to be."""

from collections.abc import Iterable

LONGEST_WORD = 64
SHORT_WORD, LONG_WORD = 3, 8

_TRUTHS = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)


def truth_of(word: str) -> bool | None:
    """None if it means neither true nor false."""
    return _TRUTHS.get(word.strip().lower())


def tidy_key(key: str) -> str:
    """In a key, case does not matter, and a hyphen is an underscore."""
    return key.strip().lower().replace("-", "_")


def nearest(word: str, known: Iterable[str]) -> str | None:
    """One that it differs from by case, by a letter (in a long word, two), or by being cut short."""
    from difflib import get_close_matches

    word, spellings = word[:LONGEST_WORD].lower(), {each.lower(): each for each in known}
    slips = 2 if len(word) >= LONG_WORD else 1
    for candidate in get_close_matches(word, spellings, n=5, cutoff=0.5):
        is_cut_short = len(word) >= SHORT_WORD and candidate.startswith(word)
        is_another_word = len(word) == len(candidate) <= SHORT_WORD and sorted(word) != sorted(candidate)  # gpu, cpu
        if is_cut_short or (not is_another_word and _is_within(word, candidate, slips)):
            return spellings[candidate]
    return None


def _is_within(one: str, other: str, slips: int) -> bool:
    """A slip adds, drops or changes a letter, or swaps two."""
    while one and other and one[0] == other[0]:
        one, other = one[1:], other[1:]
    if one == other or not slips:
        return one == other
    mended = (one[1:], other), (one, other[1:]), (one[1:], other[1:]), (one[1:2] + one[:1] + one[2:], other)
    return any(_is_within(*pair, slips - 1) for pair in mended)
