"""For scripts/sanitize: keep `-X dev` from putting every loop in debug mode.

Debug mode leaves the fast paths, which are what the sanitizers should see. The tests of debug
mode switch it on themselves.
"""

import asyncio
import os

asyncio.coroutines._is_debug_mode = lambda: bool(os.environ.get("PYTHONASYNCIODEBUG"))
