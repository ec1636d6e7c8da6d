"""The `aioev` command: run, compare and profile a program."""
