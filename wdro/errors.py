"""What wdro raises when a well-formed model has no checked answer. Bad input raises ValueError or TypeError."""


class WdroError(Exception):
    """A model could not be solved; the message gives the cause."""


class InfeasibleError(WdroError):
    """No decision meets the constraints, or the ambiguity set is empty."""


class UnboundedError(WdroError):
    """The worst-case loss has no finite minimum."""


class UnsupportedError(WdroError, ValueError):
    """The model has no exact reformulation, is past a size limit, or needs another solver."""


class SolverError(WdroError):
    """The solver gave no answer that passed the check in the modeler's units."""
