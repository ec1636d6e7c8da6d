"""For scripts/coverage: gcov writes its counts in exit(), which a forked test body skips."""

import ctypes
import os

os._exit = ctypes.PyDLL(None).exit
