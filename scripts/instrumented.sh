# shellcheck shell=bash
# Shared by the scripts that test a build of their own. Sourced in the project's root.

# Or each of the tests' many processes compiles what it imports.
unset PYTHONDONTWRITEBYTECODE

# build_instrumented NAME FLAGS...: build in build/NAME, apart from the normal build, and use that.
build_instrumented() {
    BUILD=$PWD/build/$1
    REPORTS=$BUILD/reports
    shift
    rm -rf "$BUILD"
    mkdir -p "$REPORTS"
    # CFLAGS displaces the flags that Python was built with, such as -flto and -fwrapv.
    CFLAGS=-Wall AIOEV_CFLAGS="$*" "$PYTHON" setup.py --quiet \
        build --build-base "$BUILD" --build-lib "$BUILD/lib" --build-temp "$BUILD/objects"
    export PYTHONPATH=$BUILD/lib
}

# Runs the tests that reach the C code, unless the arguments name others. They run on aioev alone,
# unless BOTH_LOOPS is set.
run_tests() (
    [ -n "${BOTH_LOOPS:-}" ] || export LOOP=aioev:new_event_loop
    others='apps|benchmarks|cli|cpython|docs|ecosystem|harness|packaging|soak|support|upstream|_.*'
    folders=$(printf '%s\n' tests/*/ | grep -Evx "tests/($others)/" | xargs)
    "$PYTHON" -m pytest --quiet -o testpaths="$folders ${MORE_TESTS:-}" "$@"
)

is_free_threaded() {
    "$PYTHON" -c 'import sys; sys.exit("t" not in sys.abiflags)'
}

# A report may come from a child process whose test passed.
fail_on_reports() {
    if [ -n "$(ls "$REPORTS")" ]; then
        cat "$REPORTS"/* >&2
        exit 1
    fi
}
