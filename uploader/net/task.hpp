#pragma once

#include <coroutine>
#include <exception>
#include <functional>
#include <optional>
#include <utility>
#include <vector>

// The coroutine type of the delivery logic. It is not Asio's, so that the logic knows only the
// `Network` interface and can run on any clock.
namespace waypost::uploader {

/// Starts when it is awaited or `start`ed. It must outlive its own work.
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

  /// Runs it up to its first wait, unless it has started already.
  void start() const {
    if (!std::exchange(handle_.promise().has_started, true)) handle_.resume();
  }
  [[nodiscard]] bool is_done() const { return handle_.done(); }

  [[nodiscard]] bool await_ready() const {
    start();
    return is_done();
  }
  void await_suspend(std::coroutine_handle<> awaiter) const { handle_.promise().awaiter = awaiter; }
  /// The result of a task that is done.
  Result await_resume() const {  // NOLINT(modernize-use-nodiscard): it may be void.
    if (handle_.promise().failure) std::rethrow_exception(handle_.promise().failure);
    return handle_.promise().take();
  }

 private:
  explicit Task(std::coroutine_handle<promise_type> handle) : handle_(handle) {}

  std::coroutine_handle<promise_type> handle_;
};

/// Runs `count` copies of `work` side by side. All of them finish before a failure is passed on.
inline Task<> run_together(std::size_t count, std::function<Task<>()> work) {
  std::vector<Task<>> tasks;
  tasks.reserve(count);
  while (tasks.size() < count) tasks.emplace_back(work()).start();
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

}  // namespace waypost::uploader
