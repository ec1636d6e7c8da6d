"""aioev beside stock asyncio and its rivals. See README.md in this folder."""
