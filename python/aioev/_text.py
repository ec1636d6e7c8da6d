def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey, and undecodable bytes."""
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
