// The entry point of `waypost-tests`. It refuses misspelled flags before any test runs, and makes a
// failed `WAYPOST_CHECK` abort, so that no exception handler in the product can hide one.

#include <cstdlib>
#include <iostream>

#include <catch2/catch_session.hpp>

#include "tests/rigs/flags.hpp"

int main(int argc, char** argv) {
  setenv("WAYPOST_ABORT_ON_CHECK", "1", 1);
  try {
    waypost::test::flags();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
  return Catch::Session().run(argc, argv);
}
