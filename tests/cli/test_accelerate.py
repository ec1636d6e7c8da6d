"""`--accelerate`, on all three commands."""

import json

import pytest

APP = """
    from asyncio import gather, run, sleep

    async def napper():
        await sleep(0.001)

    async def main():
        await gather(napper(), napper())
        print(type(sleep) is not type(main), file=open("accelerated", "a"), flush=True)

    run(main())
"""


@pytest.mark.parametrize("first_import", ["", "import aioev"])
def test_run_replaces_the_helpers_before_the_program_takes_them(shell, first_import):
    shell.write("app.py", f"\n    {first_import}{APP}")
    assert shell.aioev("run", "--accelerate", "app.py").stderr == ""
    assert shell.read("accelerated") == "True\n"


def test_compare_shows_aioev_with_and_without(compare, shell):
    shell.write("app.py", APP)
    result = compare("--accelerate", "--loops", "aioev", "--runs", 1, "app.py")
    assert "| aioev+accelerate" in result.stdout and "Ratio to aioev " in result.stdout
    assert shell.read("accelerated").split() == ["True", "False", "False", "True"]


def test_profile_still_names_the_users_code(shell):
    shell.write("app.py", APP)
    shell.aioev("profile", "--accelerate", "--json", "out.json", "app.py")
    names = {work["name"] for work in json.loads(shell.read("out.json"))["work"]}
    assert names == {"main", "napper", "(asyncio itself)"}
    assert shell.read("accelerated") == "True\n"
