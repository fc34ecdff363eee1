"""The error of every reader."""


class InputError(Exception):
    """A file or argument is wrong. The message, a line for each problem, names the place."""


def in_one_line(error: Exception) -> str:
    return "; ".join(str(error).splitlines())
