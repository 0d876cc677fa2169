"""What a daemon's folder can tell the heap analysis."""


class Knowledge:
    """The default knows nothing, which suits any program."""
