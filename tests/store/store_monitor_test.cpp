// The monitor's clock is an argument, so these tests cover hours at once. They count the stamps
// that it takes through its hook for extra stamps.
#include "store/index/store_monitor.hpp"

#include <fstream>

#include <catch2/catch_test_macros.hpp>

#include "store/base/temp_files.hpp"
#include "store/base/text.hpp"
#include "store/config/settings.hpp"

namespace waypost::test {
namespace {

using namespace std::chrono_literals;

/// A store of folders that look like finished experiments, and a monitor that has polled it once.
class MonitoredStore {
 public:
  using Keys = std::vector<std::string>;

  explicit MonitoredStore(std::size_t count) {
    for (std::size_t index = 0; index < count; ++index) append(key(index), "experiment.json");
    // This file is old, as is a journal that a killed job has left.
    append(key(0), "old.journal");
    last_write_time(folder(key(0)) / "old.journal",
                    std::filesystem::file_time_type::clock::now() - 1h);
    REQUIRE(poll().size() == count);
    stamps = 0;
  }

  static std::string key(std::size_t index) { return store::zero_padded(index, 32); }
  [[nodiscard]] Path folder(const std::string& key) const { return store_.folder_of(key); }

  void append(const std::string& key, const Path& file) const {
    create_directories((folder(key) / file).parent_path());
    std::ofstream(folder(key) / file, std::ios::app) << "x";
  }

  Keys poll() { return monitor.poll(now += 2s); }

  /// Polls until something has changed, or for as long as `longest`.
  Keys poll_for(std::chrono::seconds longest) {
    Keys changed;
    for (const auto end = now + longest; changed.empty() && now < end;) changed = poll();
    return changed;
  }

 private:
  store::TempFolder root_;
  store::Store store_{root_.path(), store::Settings()};

 public:
  std::size_t stamps = 0;
  store::StoreMonitor::Time now{0};
  store::StoreMonitor monitor{store_, {.extra_stamp_of = [this](const std::string& /*key*/) {
                                ++stamps;
                                return 0U;
                              }}};
};

TEST_CASE("an idle monitor takes as many stamps in a large store as in a small one", "[unit]") {
  MonitoredStore small(100);
  MonitoredStore large(1000);
  CHECK(small.poll_for(60s).empty());
  CHECK(large.poll_for(60s).empty());
  CHECK(large.stamps < 250);
  CHECK(large.stamps <= small.stamps + 2);
}

TEST_CASE("a monitor finds each kind of change within the time that it promises", "[unit]") {
  using Keys = MonitoredStore::Keys;
  MonitoredStore watched(1000);
  // By then the sweeps have passed the first keys, and the quick one needs 25 s for a round.
  CHECK(watched.poll().empty());
  const std::string key = MonitoredStore::key(1);
  const std::string fresh = MonitoredStore::key(5000);

  // A hint, and then a journal that keeps growing.
  watched.append(key, "new.journal");
  store::leave_change_hint(watched.folder(key));
  CHECK(watched.poll() == Keys{key});
  CHECK(watched.poll_for(4s).empty());
  watched.append(key, "new.journal");
  CHECK(watched.poll() == Keys{key});

  // A copy that arrives file by file, and is deleted.
  for (const char* file : {"experiment.json", "one.sqlite", "two.sqlite"}) {
    watched.append(fresh, file);
    CHECK(watched.poll() == Keys{fresh});
  }
  store::remove_tree(watched.folder(fresh));
  CHECK(watched.poll() == Keys{fresh});
  CHECK_FALSE(watched.monitor.has(fresh));

  // A writer that leaves no hint, and one that wakes after an hour.
  watched.append(MonitoredStore::key(2), "new.journal");
  CHECK(watched.poll_for(28s) == Keys{MonitoredStore::key(2)});
  watched.append(MonitoredStore::key(0), "old.journal");
  CHECK(watched.poll_for(28s) == Keys{MonitoredStore::key(0)});

  // A change in place, which only a whole stamp shows.
  watched.append(MonitoredStore::key(3), "experiment.json");
  CHECK(watched.poll_for(320s) == Keys{MonitoredStore::key(3)});
  watched.append(MonitoredStore::key(3), "experiment.json");
  watched.append(MonitoredStore::key(500), "experiment.json");
  CHECK(watched.monitor.poll_all(watched.now) ==
        Keys{MonitoredStore::key(3), MonitoredStore::key(500)});
}

}  // namespace
}  // namespace waypost::test
