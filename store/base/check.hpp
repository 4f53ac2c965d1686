// Assertions about Waypost's own invariants. They are on in every build, because carrying on from a
// broken invariant could lose or misreport data. Bad input is never checked with these: it gets an
// `Error` that names the cause and the cure.
#pragma once

namespace waypost::store {

/// Throws `std::logic_error` with the place and the condition. The public API turns that into a
/// failed status, so training goes on. If the variable `WAYPOST_ABORT_ON_CHECK` is set, as it is in
/// the tests, it prints the message and aborts, so that no handler can hide the fault.
[[noreturn]] void fail_check(const char* file, int line, const char* condition);

}  // namespace waypost::store

#define WAYPOST_CHECK(condition) \
  ((condition) ? void() : ::waypost::store::fail_check(__FILE_NAME__, __LINE__, #condition))
