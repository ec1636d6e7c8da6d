"""`aioev profile`. Its entry point is in `command`."""
