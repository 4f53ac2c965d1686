#include "tests/rigs/repeat_line.hpp"

#include <iostream>

#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

#include "store/base/text.hpp"

namespace waypost::test {
namespace {

/// What the command must select to repeat the current run of a test case.
struct Selection {
  Flags values = flags();
  /// Catch2's path filters: one for each section and each generator, in the order of entry.
  std::vector<std::string> path{};
  /// The number of leading filters that the command needs. The flags imply the rest.
  std::size_t needed = 0;
};

Selection& selection() {
  static Selection current;
  return current;
}

void add_to_path(std::string filter) {
  selection().path.push_back(std::move(filter));
  selection().needed = selection().path.size();
}

/// Escapes the characters that have a meaning in a Catch2 test filter.
std::string test_spec_of(std::string_view name) {
  std::string spec;
  for (const char character : name) {
    if (std::string_view(R"(\,[]"~*)").find(character) != std::string_view::npos) spec += '\\';
    spec += character;
  }
  return spec;
}

class RepeatLine : public Catch::EventListenerBase {
 public:
  using EventListenerBase::EventListenerBase;

  void testCasePartialStarting(const Catch::TestCaseInfo& test, std::uint64_t /*part*/) override {
    selection() = {};
    test_ = test.name;
    is_at_top_ = true;
  }

  void sectionStarting(const Catch::SectionInfo& section) override {
    // The first section is the test case itself.
    if (!std::exchange(is_at_top_, false)) add_to_path("c:" + section.name);
  }

  void assertionEnded(const Catch::AssertionStats& stats) override {
    if (stats.assertionResult.isOk() || !line_.empty()) return;
    line_ = shell_assignments(selection().values);
    line_ += "tools/dev test --catch " + store::shell_quote(test_spec_of(test_));
    for (std::size_t index = 0; index < selection().needed; ++index)
      line_ += " -p " + store::shell_quote(selection().path[index]);
  }

  // A listener hears of a failure before Catch2 prints it, so the line waits for the end of the
  // run. After a crash, Catch2 calls only `testCaseEnded`.
  void testCasePartialEnded(const Catch::TestCaseStats& /*stats*/,
                            std::uint64_t /*part*/) override {
    print();
  }
  void testCaseEnded(const Catch::TestCaseStats& /*stats*/) override { print(); }

 private:
  void print() {
    if (!line_.empty() && flags().at("WAYPOST_PRINT_REPRO_ON_FAILURE") == true)
      std::cout << "To repeat it, at the repository's root:\n" << line_ << "\n\n" << std::flush;
    line_.clear();
  }

  std::string test_;
  bool is_at_top_ = false;
  std::string line_;
};

}  // namespace

void record_choice(std::size_t index) { add_to_path(store::concat("g:", index)); }

void record_choice_by_flag(const std::string& flag, const Flags& value) {
  selection().path.emplace_back("g:0");
  record_flag(flag, value);
}

void record_flag(const std::string& flag, const Flags& value) {
  selection().values.at(flag) = value;
}

CATCH_REGISTER_LISTENER(RepeatLine)

}  // namespace waypost::test
