#include <iostream>

#include <catch2/catch_session.hpp>

#include "tests/rigs/flags.hpp"

int main(int count, char** words) {
  try {
    waypost::test::flags();
  } catch (const std::exception& error) {
    std::cerr << error.what() << '\n';
    return 2;
  }
  return Catch::Session().run(count, words);
}
