"""The errors that bad input raises. Each message says where the fault is."""


class DataError(ValueError):
    """Sequences, labels, a corpus file or a template that cannot be used."""


class DataTypeError(DataError, TypeError):
    """A value of the wrong type in the data."""


class ModelFileError(ValueError):
    """A model file that is damaged, foreign, or from a later release."""
