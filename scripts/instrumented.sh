# Shared by the scripts that test an instrumented build. Sourced in the project's root.

# build_instrumented NAME FLAGS...: build in build/NAME, apart from the normal build, and use that.
build_instrumented() {
    BUILD=$PWD/build/$1
    REPORTS=$BUILD/reports
    shift
    rm -rf "$BUILD"
    mkdir -p "$REPORTS"
    CFLAGS="-g $*" LDFLAGS="$* ${LINK_FLAGS:-}" "$PYTHON" setup.py --quiet \
        build --build-base "$BUILD" --build-lib "$BUILD/lib" --build-temp "$BUILD/objects"
    export PYTHONPATH=$BUILD/lib
}

# Runs the tests that reach the C code, unless the arguments name others.
run_tests() {
    local folders=$(echo tests/{reliability,loop,task,io,api,accelerate,regressions})
    LOOP=aioev:new_event_loop "$PYTHON" -m pytest --quiet -o testpaths="$folders ${MORE_TESTS:-}" "$@"
}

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
