#include "store/base/fork_safe_mutex.hpp"

#include <pthread.h>

namespace waypost::store {

constinit Mutex fork_safe_mutex;

namespace {

WAYPOST_THREAD_ANNOTATION(no_thread_safety_analysis) void lock_for_fork() {
  fork_safe_mutex.lock();
}
WAYPOST_THREAD_ANNOTATION(no_thread_safety_analysis) void unlock_after_fork() {
  fork_safe_mutex.unlock();
}

// The handlers that are registered first lock last, as the innermost mutex must.
const int fork_handlers = pthread_atfork(lock_for_fork, unlock_after_fork, unlock_after_fork);

}  // namespace

}  // namespace waypost::store
