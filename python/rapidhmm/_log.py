"""Warnings, which go to the logger `rapidhmm`."""


def warn(message: str) -> None:
    """Logs a warning."""
    # Importing logging takes longer than importing the rest of the package.
    import logging

    logging.getLogger("rapidhmm").warning(message)
