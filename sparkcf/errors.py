"""The failures that a user can act on. Each has one plain message and an exit status."""


class SparkcfError(Exception):
    """Bad input or settings: trying again changes nothing."""

    status = 2


class GateError(SparkcfError):
    """The gate stopped a run, and the live run stays."""

    status = 3


class MissingInputError(SparkcfError):
    """The input is not there, which is worth a retry."""

    status = 4
