"""Gives a class the name by which users import it."""


def publish(module: str, *classes: type) -> None:
    """Pickles and messages then name `module`, so the private one that defines a class may move."""
    for cls in classes:
        cls.__module__ = module
