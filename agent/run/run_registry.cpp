#include "agent/run/run_registry.hpp"

#include <pthread.h>

#include <cstdlib>

#include "agent/run/active_run.hpp"
#include "store/base/mutex.hpp"
#include "store/base/text.hpp"

namespace waypost::agent {

std::atomic<unsigned> fork_count = 0;

namespace {

void end_open_runs(int status, void* /*unused*/) {
  for (const std::shared_ptr<ActiveRun>& run : open_runs()) {
    try {
      if (status == 0) run->end(State::finished, "");
      if (status != 0) run->end(State::failed, concat("exited with status ", status));
    } catch (const std::exception& error) {
      run->notifier().warn_once("end", concat("end: ", error.what()));
    }
  }
}

// The analysis cannot follow a lock that one callback takes and another releases.
#define WAYPOST_ACROSS_FORK WAYPOST_THREAD_ANNOTATION(no_thread_safety_analysis)

struct Registry {
  static Registry& instance() {
    static auto* const only = new Registry;  // Leaked, because `exit` still uses it.
    return *only;
  }

  Registry() {
    // `fork` holds the lock, so that the child never inherits it from a thread that it lacks.
    pthread_atfork([]() WAYPOST_ACROSS_FORK { instance().mutex.lock(); },
                   []() WAYPOST_ACROSS_FORK { instance().mutex.unlock(); },
                   []() WAYPOST_ACROSS_FORK {
                     ++fork_count;
                     instance().mutex.unlock();
                   });
    on_exit(end_open_runs, nullptr);
  }

  store::Mutex mutex;
  std::vector<std::weak_ptr<ActiveRun>> runs GUARDED_BY(mutex);
};

}  // namespace

void watch_forks_and_exit() { Registry::instance(); }

void add_open_run(const std::shared_ptr<ActiveRun>& run) {
  Registry& registry = Registry::instance();
  const store::MutexLock lock(registry.mutex);
  std::erase_if(registry.runs, [](const auto& old) { return old.expired(); });
  registry.runs.emplace_back(run);
}

std::vector<std::shared_ptr<ActiveRun>> open_runs() {
  Registry& registry = Registry::instance();
  std::vector<std::shared_ptr<ActiveRun>> runs;
  const store::MutexLock lock(registry.mutex);
  for (const std::weak_ptr<ActiveRun>& weak : registry.runs) {
    if (std::shared_ptr<ActiveRun> run = weak.lock()) runs.push_back(std::move(run));
  }
  return runs;
}

}  // namespace waypost::agent
