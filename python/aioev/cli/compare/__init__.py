"""`aioev compare`. Its entry point is in `command`."""
