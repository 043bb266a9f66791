// Awkward hosts. Most make an error, so that a report is written under the condition that they set up.
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdlib>
#include <stdexcept>
#include <thread>

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "gpu.cuh"

namespace {

void make_error() { SHOW(cudaSetDevice(66)); }

void keep_working() {
  int* total = device_ints();
  add<<<1, 1>>>(total, 5);
  SHOW(read_int(total));
}

// Gives a distinct finding for each depth.
void make_error_at_depth(int depth) {
  if (depth > 0) return make_error_at_depth(depth - 1);
  cudaSetDevice(66);
}

}  // namespace

SCENARIO(errno_and_dlerror_are_kept) {
  keep_working();
  dlerror();
  errno = EDOM;
  cudaSetDevice(66);
  SHOW(errno == EDOM);
  SHOW(dlerror() != nullptr);
  SHOW(cudaPeekAtLastError());
}

SCENARIO(exceptions_are_thrown) {
  make_error();
  try {
    keep_working();
    throw std::runtime_error("caught");
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
}

SCENARIO(threads_are_cancelled) {
  device_ints();
  const auto loop = [](void*) -> void* {
    struct Unwound {
      ~Unwound() { std::puts("unwound"); }
    } const unwound;
    pthread_cancel(pthread_self());  // pending, so the next cancellation point acts on it
    cudaSetDevice(66);
    std::puts("the call was no cancellation point");
    pthread_testcancel();
    return nullptr;
  };
  pthread_t thread{};
  void* result = nullptr;
  pthread_create(&thread, nullptr, loop, nullptr);
  pthread_join(thread, &result);
  SHOW(result == PTHREAD_CANCELED);
  keep_working();
}

SCENARIO(thread_is_cancelled_inside_a_wait) {
  device_ints();
  spin<<<1, 1>>>(500);
  const auto wait = [](void*) -> void* {
    pthread_cancel(pthread_self());
    cudaDeviceSynchronize();
    pthread_testcancel();
    return nullptr;
  };
  pthread_t thread{};
  pthread_create(&thread, nullptr, wait, nullptr);
  pthread_join(thread, nullptr);
  keep_working();
}

SCENARIO(small_thread_stack) {
  device_ints();
  const auto body = [](void*) -> void* { return make_error(), nullptr; };
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  pthread_attr_setstacksize(&attributes, 128 << 10);
  pthread_t thread{};
  pthread_create(&thread, &attributes, body, nullptr);
  pthread_join(thread, nullptr);
}

// As a daemon does. The program's new file then gets a number that a tracer might have kept.
SCENARIO(descriptors_are_closed_and_reused) {
  make_error();
  for (int descriptor = 3; descriptor < 1024; ++descriptor) close(descriptor);
  const int own = open("own-file", O_RDWR | O_CREAT | O_TRUNC, 0600);
  for (int descriptor = own + 1; descriptor < 16; ++descriptor) dup2(own, descriptor);
  SHOW(cudaSetDevice(77));
  SHOW(lseek(own, 0, SEEK_END));
}

SCENARIO(no_descriptor_is_kept) {
  make_error();
  SHOW(dup(STDOUT_FILENO));
}

SCENARIO(descriptors_are_used_up) {
  keep_working();
  const rlimit limit{64, 64};
  setrlimit(RLIMIT_NOFILE, &limit);
  while (dup(STDOUT_FILENO) >= 0) {
  }
  make_error();
}

SCENARIO(stderr_is_closed) {
  close(STDERR_FILENO);
  make_error();
  keep_working();
}

SCENARIO(stderr_is_a_broken_pipe) {
  int ends[2];
  SHOW(pipe(ends));
  dup2(ends[1], STDERR_FILENO);
  close(ends[0]);
  make_error();
  keep_working();
}

SCENARIO(file_size_limit_is_reached) {
  keep_working();
  const rlimit limit{100, 100};
  setrlimit(RLIMIT_FSIZE, &limit);
  make_error();
}

SCENARIO(no_child_appears) {
  static std::atomic<int> child_signals = 0;
  signal(SIGCHLD, [](int) { ++child_signals; });
  make_error();
  sleep_ms(200);
  SHOW(child_signals);
  SHOW(waitpid(-1, nullptr, WNOHANG));
}

SCENARIO(signals_reach_the_program) {
  sigset_t wanted;
  sigemptyset(&wanted);
  sigaddset(&wanted, SIGUSR1);
  keep_working();
  make_error();
  // Any other thread that leaves the signal unblocked would take it, and the process would die.
  pthread_sigmask(SIG_BLOCK, &wanted, nullptr);
  kill(getpid(), SIGUSR1);
  sleep_ms(100);
  SHOW(sigwaitinfo(&wanted, nullptr));
}

SCENARIO(fork_during_reports) {
  device_ints();
  std::atomic<bool> done = false;
  std::thread reporter([&] {
    for (int depth = 0; !done; ++depth) make_error_at_depth(depth % 40);
  });
  for (int i = 0; i < 8; ++i) in_child([] { SHOW(cudaDeviceSynchronize()); });
  done = true;
  reporter.join();
  keep_working();
}

// A child inherits the loader's list locked if another thread was walking it.
SCENARIO(fork_while_errors_are_checked) {
  make_error();
  std::atomic<bool> done = false;
  std::thread checker([&] {
    cudaSetDevice(66);
    while (!done) cudaPeekAtLastError();
  });
  int status = 0;
  for (int i = 0; i < 200 && status == 0; ++i) {
    if (fork() == 0) {
      alarm(10);
      _exit(dl_iterate_phdr([](dl_phdr_info*, size_t, void*) { return 0; }, nullptr));
    }
    wait(&status);
  }
  done = true;
  checker.join();
  SHOW(status);
}

SCENARIO(exec_after_error) {
  make_error();
  execl("/proc/self/exe", "scenarios", "healthy_launches", nullptr);
}

SCENARIO(exit_while_threads_launch) {
  int* total = device_ints();
  for (int index = 0; index < 4; ++index) {
    std::thread([=] {
      for (;;) add<<<1, 1, 0, cudaStreamPerThread>>>(total, 1);
    }).detach();
  }
  sleep_ms(50);
  std::exit(5);
}

SCENARIO(calls_from_thread_destructors) {
  struct Holder {
    ~Holder() { keep_working(); }
  };
  std::thread([] {
    thread_local const Holder holder;
    pthread_key_t key{};
    pthread_key_create(&key, [](void*) { keep_working(); });
    pthread_setspecific(key, &holder);
    keep_working();
  }).join();
}

// The process ends when its last thread does, so a tracer's own thread must not outlive the program's.
SCENARIO(main_thread_exits) {
  keep_working();
  pthread_exit(nullptr);
}
