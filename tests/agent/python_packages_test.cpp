// Tests the search for installed Python packages and their versions.
#include "agent/os/python_packages.hpp"

#include <catch2/catch_test_macros.hpp>

#include "tests/store/scratch.hpp"

namespace waypost::test {

using PackageVersions = std::map<std::string, std::string>;

TEST_CASE("a metadata folder's name gives a package and its version", "[unit]") {
  struct Row {
    const char* entry;
    PackageVersions found;
  };
  for (const Row& row : std::initializer_list<Row>{
           {"numpy-2.1.0.dist-info", {{"numpy", "2.1.0"}}},
           {"Typing_Extensions-4.1.dist-info", {{"typing-extensions", "4.1"}}},
           {"torch-2.4.0+cu121.dist-info", {{"torch", "2.4.0+cu121"}}},
           {"ruamel.yaml-0.18-py3.10.egg-info", {{"ruamel.yaml", "0.18"}}},
           {"editable.egg-info", {}},
           {"numpy-2.1.0.data", {}},
           {"numpy", {}},
       }) {
    CAPTURE(row.entry);
    const Scratch scratch;
    create_directories(scratch.root() / row.entry);
    CHECK(agent::installed_packages({scratch.root()}) == row.found);
  }
}

TEST_CASE("the first folder with a package wins, and what is no folder is skipped", "[unit]") {
  const Scratch scratch;
  const store::Path& root = scratch.root();
  for (const char* entry : {"user/a-2.dist-info", "site/a-1.dist-info", "site/b-1.dist-info"})
    create_directories(root / entry);
  overwrite(root / "python.zip", "");
  CHECK(agent::installed_packages({root / "absent", root / "python.zip", root / "user",
                                   root / "site"}) == PackageVersions{{"a", "2"}, {"b", "1"}});
}

}  // namespace waypost::test
