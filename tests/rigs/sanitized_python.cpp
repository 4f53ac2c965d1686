// Python with a sanitizer's runtime, which must be loaded before all else. Preloading it would
// reach every program that a test starts.

#include <Python.h>

// CPython frees little of what it holds at its exit.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" [[gnu::visibility("default")]] int __lsan_is_turned_off() { return 1; }

int main(int count, char** words) { return Py_BytesMain(count, words); }
