"""Print the checksums that python/aioev/_known_logic.py lacks for some Pythons.

    python tests/accelerate/record_logic.py python3.13 python3.14

The Pythons need no build of aioev. Read each function that it names before you add the numbers.
"""

import json
import platform
import runpy
import subprocess
import sys
import types
from pathlib import Path

PACKAGE = Path(__file__).parents[2] / "python" / "aioev"


def own_checksums():
    """This process's, by function."""
    sys.modules["aioev"] = package = types.ModuleType("aioev")  # without its __init__
    package.__path__ = [str(PACKAGE)]
    from aioev import _originals

    def rows_of(tables):
        return [row for each in tables for row in _originals.find_originals(each, copies_all=False)]

    def codes_of(rows):
        functions = [getattr(row.original, "fget", row.original) for row in rows]
        return [each.__code__ for each in functions if isinstance(each, types.FunctionType)]

    copied, _originals.COPIED = _originals.COPIED, set()  # or the unknown ones would be left out
    families = runpy.run_path(PACKAGE / "_accelerate" / "families.py")["FAMILIES"]
    codes = [c for c in codes_of(rows_of(_originals.BYPASSED.values())) if c.co_qualname in copied]
    codes += codes_of(rows_of(families.values()))
    assert not _originals.surprises, f"this Python lacks {_originals.surprises}"
    return {code.co_qualname: _originals.checksum(code) for code in codes}


def main(pythons):
    known = set(runpy.run_path(PACKAGE / "_known_logic.py")["KNOWN_LOGIC"])
    for python in pythons:
        new = {}
        for options in ([], ["-O"], ["-OO"]):
            output = subprocess.check_output([python, *options, __file__])
            release, checksums = json.loads(output)
            new |= {number: name for name, number in checksums.items() if number not in known}
        known.update(new)
        print(f"{release}: {' '.join(sorted(set(new.values())))}", file=sys.stderr)
        numbers = [f"0x{number:08X}," for number in new]
        if numbers:
            print(f"    # {release}")
        for start in range(0, len(numbers), 8):
            print("   ", *numbers[start : start + 8])


if __name__ == "__main__":
    if sys.argv[1:]:
        main(sys.argv[1:])
    else:
        print(json.dumps([platform.python_version(), own_checksums()]))
