#include "core/thread_pool.h"

#include <pthread.h>
#include <sched.h>
#include <signal.h>

#include <atomic>
#include <exception>
#include <initializer_list>
#include <utility>

#include "core/clock.h"

namespace onnx_light {
namespace {

// Longer than the gap between two nodes or two runs; waking a sleeper takes about 50 us.
constexpr int64_t kSpinNanoseconds = 1'000'000;
constexpr int kSpinsPerYield = 256;

void relax() {
#if defined(__x86_64__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  asm volatile("yield");
#endif
}

class ThreadPool {
 public:
  bool try_acquire() { return !busy_.exchange(true, std::memory_order_acquire); }

  void run(int threads, int64_t tasks, FunctionRef<void(int64_t, int)> body) {
    threads = 1 + start_workers(threads - 1);
    body_ = &body;
    for (int i = 0; i < threads; ++i) {
      shares_[i].next.store(tasks * i / threads, std::memory_order_relaxed);
      shares_[i].end = tasks * (i + 1) / threads;
    }
    const uint64_t job = (state_.load(std::memory_order_relaxed) >> kJobShift) + 1;
    state_.store(job << kJobShift | uint64_t(threads) << kThreadsShift | kOpen);
    wake(threads - 1);
    work(0, threads);

    // A worker that has not joined by now is not waited for.
    state_.fetch_and(~kOpen);
    for (int spins = 1; state_.load(std::memory_order_acquire) & kJoined; ++spins) {
      spins % kSpinsPerYield ? relax() : void(sched_yield());
    }
    const std::exception_ptr error = std::exchange(error_, nullptr);
    if (error) failed_.store(false, std::memory_order_relaxed);
    busy_.store(false, std::memory_order_release);
    if (error) std::rethrow_exception(error);
  }

 private:
  // state_ is: job number | threads wanted | open to joiners | workers that have joined.
  static constexpr uint64_t kJoined = 0x7fff, kOpen = 0x8000;
  static constexpr int kThreadsShift = 16, kJobShift = 32;

  // A thread starts on the same part of the data in every job, which its caches still hold.
  struct alignas(64) Share {
    std::atomic<int64_t> next;
    int64_t end;
  };

  struct alignas(64) Worker {
    ThreadPool* pool;
    int index;
    pthread_t thread;
    std::atomic<bool> asleep{false};
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    pthread_cond_t woken = PTHREAD_COND_INITIALIZER;
  };

  static int threads_wanted(uint64_t state) { return state >> kThreadsShift & 0xffff; }

  // Returns how many of them there are: fewer, if the system refuses more threads.
  int start_workers(int wanted) {
    if (worker_count_ >= wanted) return wanted;
    sigset_t all, previous;  // Signals are for the application's own threads.
    sigfillset(&all);
    for (int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL}) sigdelset(&all, fault);
    pthread_sigmask(SIG_BLOCK, &all, &previous);
    for (; worker_count_ < wanted; ++worker_count_) {
      Worker* worker = new Worker{this, worker_count_ + 1, {}};
      if (!start_on_own_core(*worker)) {
        delete worker;
        break;
      }
      workers_[worker_count_] = worker;
    }
    pthread_sigmask(SIG_SETMASK, &previous, nullptr);
    place_workers();
    return worker_count_;
  }

  // Between isolated cores the scheduler moves nothing, so a thread stays where it was born, even
  // after place_workers has widened its mask.
  static bool start_on_own_core(Worker& worker) {
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    cpu_set_t mask, own;
    if (sched_getaffinity(0, sizeof mask, &mask) == 0) {
      int core = sched_getcpu();
      for (int steps = worker.index; steps > 0; steps -= CPU_ISSET(core, &mask) != 0) {
        core = (core + 1) % CPU_SETSIZE;
      }
      CPU_ZERO(&own);
      CPU_SET(core, &own);
      pthread_attr_setaffinity_np(&attributes, sizeof own, &own);
    }
    // A sandbox may forbid the placing.
    const bool started = pthread_create(&worker.thread, &attributes, serve, &worker) == 0 ||
                         pthread_create(&worker.thread, nullptr, serve, &worker) == 0;
    pthread_attr_destroy(&attributes);
    return started;
  }

  // Keeps workers within the caller's mask, and off the caller's core, where the scheduler likes
  // to put a thread that it wakes.
  void place_workers() {
    cpu_set_t mask;
    if (sched_getaffinity(0, sizeof mask, &mask) != 0) return;
    const int here = sched_getcpu();
    if (here >= 0 && CPU_COUNT(&mask) > 1) CPU_CLR(here, &mask);
    if (!CPU_EQUAL(&mask, &mask_)) placed_count_ = 0;
    for (mask_ = mask; placed_count_ < worker_count_; ++placed_count_) {
      pthread_setaffinity_np(workers_[placed_count_]->thread, sizeof mask, &mask);
    }
  }

  void wake(int count) {
    bool placed = false;
    for (int i = 0; i < count; ++i) {
      Worker& worker = *workers_[i];
      if (!worker.asleep.load()) continue;
      if (!std::exchange(placed, true)) place_workers();
      pthread_mutex_lock(&worker.mutex);
      worker.asleep.store(false);
      pthread_mutex_unlock(&worker.mutex);
      pthread_cond_signal(&worker.woken);
    }
  }

  void work(int worker, int threads) {
    try {
      for (int i = 0; i < threads; ++i) {
        Share& share = shares_[(worker + i) % threads];
        while (share.next.load(std::memory_order_relaxed) < share.end &&
               !failed_.load(std::memory_order_relaxed)) {
          const int64_t task = share.next.fetch_add(1, std::memory_order_relaxed);
          if (task < share.end) (*body_)(task, worker);
        }
      }
    } catch (...) {
      if (!failed_.exchange(true)) error_ = std::current_exception();
    }
  }

  // Spins, then sleeps, until there is a job other than `seen` that wants this worker.
  uint64_t await_job(Worker& worker, uint64_t seen) {
    uint64_t state;
    const auto has_job = [&] {
      state = state_.load();
      return state >> kJobShift != seen && worker.index < threads_wanted(state);
    };
    int64_t deadline = nanoseconds() + kSpinNanoseconds;
    for (int spins = 1; !has_job(); ++spins) {
      relax();
      if (spins % kSpinsPerYield) continue;
      sched_yield();
      if (nanoseconds() < deadline) continue;
      pthread_mutex_lock(&worker.mutex);
      worker.asleep.store(true);
      while (worker.asleep.load() && !has_job()) pthread_cond_wait(&worker.woken, &worker.mutex);
      worker.asleep.store(false);
      pthread_mutex_unlock(&worker.mutex);
      deadline = nanoseconds() + kSpinNanoseconds;
    }
    return state;
  }

  static void* serve(void* argument) {
    Worker& worker = *static_cast<Worker*>(argument);
    ThreadPool& pool = *worker.pool;
    for (uint64_t job = 0;;) {
      uint64_t state = pool.await_job(worker, job);
      job = state >> kJobShift;
      while (state >> kJobShift == job && (state & kOpen)) {
        if (!pool.state_.compare_exchange_weak(state, state + 1)) continue;
        pool.work(worker.index, threads_wanted(state));
        pool.state_.fetch_sub(1, std::memory_order_release);
        break;
      }
    }
    return nullptr;
  }

  alignas(64) std::atomic<uint64_t> state_{0};
  const FunctionRef<void(int64_t, int)>* body_ = nullptr;
  alignas(64) std::atomic<bool> failed_{false};
  std::exception_ptr error_;
  alignas(64) std::atomic<bool> busy_{false};
  int worker_count_ = 0;
  int placed_count_ = 0;
  cpu_set_t mask_ = {};
  Worker* workers_[kMaxThreads];
  Share shares_[kMaxThreads];
};

// Never destroyed. A forked child has none of its threads, and starts another.
std::atomic<ThreadPool*> current_pool{nullptr};
[[maybe_unused]] const int fork_handler =
    pthread_atfork(nullptr, nullptr, [] { current_pool.store(nullptr); });

ThreadPool& the_pool() {
  ThreadPool* pool = current_pool.load(std::memory_order_acquire);
  if (pool) return *pool;
  ThreadPool* fresh = new ThreadPool;
  if (current_pool.compare_exchange_strong(pool, fresh)) return *fresh;
  delete fresh;
  return *pool;
}

}  // namespace

void run_on_pool(int threads, int64_t tasks, FunctionRef<void(int64_t, int)> body) {
  if (tasks < threads) threads = tasks;
  if (threads > 1 && the_pool().try_acquire()) return the_pool().run(threads, tasks, body);
  for (int64_t task = 0; task < tasks; ++task) body(task, 0);
}

}  // namespace onnx_light
