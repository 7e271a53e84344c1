"""The ways in which a whole run ends early."""


class RunError(Exception):
    """The run cannot start or go on. The message is one line, and says what to do."""


class Stopped(Exception):
    """The run was asked to stop. What it had finished is recorded."""
