"""The errors that users can put right."""


class InputError(Exception):
    """A file or argument is wrong. The message, a line for each problem, names the place."""


class PolicyError(Exception):
    """A policy has raised, or answered nonsense, in a simulation. The message has its traceback."""


def in_one_line(error: Exception) -> str:
    return "; ".join(str(error).splitlines())
