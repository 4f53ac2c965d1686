// The coroutine type of the uploader, and two ways to run tasks side by side. All tasks run on one
// thread, and switch only at `co_await`, so they share data without locks. `Task` is not Asio's
// type, so that delivery depends only on `Network` and can run on a simulated clock.
#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

namespace waypost::uploader {

/// How many requests are in flight at most, and so how many workers are worth running.
inline constexpr std::size_t connections_max = 8;

/// A task does nothing until it is awaited or `start`ed, and must not be destroyed while it waits
/// for the network. Awaiting it returns its result or rethrows its exception. Whatever a coroutine
/// takes by reference must outlive its task.
template <typename Result = void>
class [[nodiscard]] Task;

namespace detail {

template <typename Result>
struct ResultSlot {
  std::optional<Result> result;
  void return_value(Result value) { result = std::move(value); }
  Result take() { return std::move(result).value(); }
};

template <>
struct ResultSlot<void> {
  void return_void() {}
  void take() {}
};

}  // namespace detail

template <typename Result>
class Task {
 public:
  struct promise_type : detail::ResultSlot<Result> {
    struct ResumeAwaiter : std::suspend_always {
      std::coroutine_handle<> await_suspend(std::coroutine_handle<promise_type> self) noexcept {
        return self.promise().awaiter;
      }
    };

    Task get_return_object() {
      return Task(std::coroutine_handle<promise_type>::from_promise(*this));
    }
    std::suspend_always initial_suspend() noexcept { return {}; }
    ResumeAwaiter final_suspend() noexcept { return {}; }
    void unhandled_exception() { failure = std::current_exception(); }

    std::coroutine_handle<> awaiter = std::noop_coroutine();
    std::exception_ptr failure;
    bool has_started = false;
  };

  Task(Task&& other) noexcept : handle_(std::exchange(other.handle_, {})) {}
  Task& operator=(Task&&) = delete;
  ~Task() {
    if (handle_) handle_.destroy();
  }

  /// Runs the task up to its first wait, unless it has started already.
  void start() const {
    if (!std::exchange(handle_.promise().has_started, true)) handle_.resume();
  }
  [[nodiscard]] bool is_done() const { return handle_.done(); }

  [[nodiscard]] bool await_ready() const {
    start();
    return is_done();
  }
  void await_suspend(std::coroutine_handle<> awaiter) const { handle_.promise().awaiter = awaiter; }
  /// Returns the result. The task must be done.
  Result await_resume() const {  // NOLINT(modernize-use-nodiscard): it may be void.
    if (handle_.promise().failure) std::rethrow_exception(handle_.promise().failure);
    return handle_.promise().take();
  }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

/// Runs `connections_max` copies of `work` side by side. If one throws, the others still run to
/// their end, so that no reply is lost, and the first exception is then rethrown.
inline Task<> run_workers(std::function<Task<>()> work) {
  std::vector<Task<>> tasks;
  tasks.reserve(connections_max);
  while (tasks.size() < connections_max) tasks.emplace_back(work()).start();
  std::exception_ptr failure;
  for (const Task<>& task : tasks) {
    try {
      co_await task;
    } catch (...) {
      if (!failure) failure = std::current_exception();
    }
  }
  if (failure) std::rethrow_exception(failure);
}

/// Runs `work(0)` to `work(count - 1)`, starting them in order, on the workers of `run_workers`.
inline Task<> for_each_concurrently(std::size_t count, std::function<Task<>(std::size_t)> work) {
  std::size_t next = 0;
  const auto worker = [&]() -> Task<> {
    while (next < count) co_await work(next++);
  };
  co_await run_workers(worker);
}

}  // namespace waypost::uploader
