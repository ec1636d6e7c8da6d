"""`aioev top`. Its entry point is in `command`."""
