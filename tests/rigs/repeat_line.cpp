#include "tests/rigs/repeat_line.hpp"

#include <iostream>

#include <catch2/catch_test_case_info.hpp>
#include <catch2/reporters/catch_reporter_event_listener.hpp>
#include <catch2/reporters/catch_reporter_registrars.hpp>

#include "store/base/text.hpp"

namespace waypost::test {
namespace {

/// Of one pass through a test case.
struct Selection {
  Flags values = flags();
  /// Catch2's path filters.
  std::vector<std::string> path{};
  /// How many of those say more than the flags do.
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

std::string test_spec_of(std::string_view name) {
  std::string spec;
  for (const char letter : name) {
    if (std::string_view(R"(\,[]"~*)").find(letter) != std::string_view::npos) spec += '\\';
    spec += letter;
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
    if (!std::exchange(is_at_top_, false)) add_to_path("c:" + section.name);
  }

  void assertionEnded(const Catch::AssertionStats& stats) override {
    if (stats.assertionResult.isOk() || !line_.empty()) return;
    for (const std::string& assignment : assignments(selection().values)) line_ += assignment + " ";
    line_ += "tools/dev test --catch " + store::shell_quote(test_spec_of(test_));
    for (std::size_t index = 0; index < selection().needed; ++index)
      line_ += " -p " + store::shell_quote(selection().path[index]);
  }

  // Listeners hear of a failure before it is printed. After a crash, only the second is called.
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

void note_choice(std::size_t index) { add_to_path(store::concat("g:", index)); }

void note_choice_by_flag(const std::string& flag, const Flags& value) {
  selection().path.emplace_back("g:0");
  note_flag(flag, value);
}

void note_flag(const std::string& flag, const Flags& value) { selection().values.at(flag) = value; }

CATCH_REGISTER_LISTENER(RepeatLine)

}  // namespace waypost::test
