// A mutex, a scoped lock and a condition variable that carry Clang's thread-safety annotations,
// which libstdc++'s own types lack. Mark each member that a mutex protects with `GUARDED_BY`, and
// each private function that needs the lock with `REQUIRES`. `tools/dev lint` then fails on an
// access without the lock. Under GCC the annotations are empty, and the wrappers cost nothing.
#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>

#ifdef __clang__
#define WAYPOST_THREAD_ANNOTATION(annotation) __attribute__((annotation))
#else
#define WAYPOST_THREAD_ANNOTATION(annotation)
#endif

/// The member may be read or written only while `mutex` is held.
#define GUARDED_BY(mutex) WAYPOST_THREAD_ANNOTATION(guarded_by(mutex))
/// The caller must hold `mutex`. A lambda that uses guarded members needs this too.
#define REQUIRES(mutex) WAYPOST_THREAD_ANNOTATION(requires_capability(mutex))
/// The caller must not hold `mutex`, because the function takes it.
#define EXCLUDES(mutex) WAYPOST_THREAD_ANNOTATION(locks_excluded(mutex))

namespace waypost::store {

/// A `std::mutex` that the analysis can follow. It is not recursive.
class WAYPOST_THREAD_ANNOTATION(capability("mutex")) Mutex {
 public:
  void lock() WAYPOST_THREAD_ANNOTATION(acquire_capability()) { mutex_.lock(); }
  void unlock() WAYPOST_THREAD_ANNOTATION(release_capability()) { mutex_.unlock(); }

 private:
  friend class ConditionVariable;
  std::mutex mutex_;
};

/// Holds a mutex until the end of the scope.
class WAYPOST_THREAD_ANNOTATION(scoped_lockable) MutexLock {
 public:
  explicit MutexLock(Mutex& mutex) WAYPOST_THREAD_ANNOTATION(acquire_capability(mutex))
      : mutex_(&mutex) {
    mutex.lock();
  }
  ~MutexLock() WAYPOST_THREAD_ANNOTATION(release_capability()) { mutex_->unlock(); }
  MutexLock(const MutexLock&) = delete;
  MutexLock& operator=(const MutexLock&) = delete;

 private:
  Mutex* mutex_;
};

/// A wait may return without a notification, so call it in a loop that tests the condition. There
/// is no form with a predicate, because the analysis cannot see that a lambda runs under the lock.
class ConditionVariable {
 public:
  /// Releases `mutex` while it waits, and holds it again when it returns.
  void wait(Mutex& mutex) REQUIRES(mutex) {
    std::unique_lock held(mutex.mutex_, std::adopt_lock);
    condition_.wait(held);
    held.release();
  }

  /// Like `wait`, but returns false once `deadline` has passed.
  bool wait_until(Mutex& mutex, std::chrono::steady_clock::time_point deadline) REQUIRES(mutex) {
    std::unique_lock held(mutex.mutex_, std::adopt_lock);
    const std::cv_status status = condition_.wait_until(held, deadline);
    held.release();
    return status == std::cv_status::no_timeout;
  }

  void notify_one() { condition_.notify_one(); }
  void notify_all() { condition_.notify_all(); }

 private:
  std::condition_variable condition_;
};

}  // namespace waypost::store
