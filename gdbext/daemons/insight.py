"""What a daemon's folder can tell the crash and hang analyses."""


class Insight:
    """The default knows nothing, which suits any program."""
