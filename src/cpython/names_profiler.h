/* The profiler's part of names.h. */
#pragma once

#define PROFILER_IMPORTS(X) X(partial, "functools", "partial")

// clang-format off
#define PROFILER_NAMES(X)                                                                          \
    X(__call__) X(__qualname__) X(__self__) X(__wrapped__) X(_callback) X(_coro) X(_name) X(func)  \
    X(get_name) X(ag_await) X(ag_code) X(ag_frame) X(cr_await) X(cr_code) X(cr_frame) X(gi_code)   \
    X(gi_frame) X(gi_yieldfrom) X(collected) X(generation)
// clang-format on
