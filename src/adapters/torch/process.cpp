#include "adapters/torch/process.hpp"

#include <pthread.h>

#include <atomic>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace ringfold::pytorch {
namespace {

struct Runner {
  std::atomic<bool> ended{false};
  std::thread thread;
};

struct Process {
  std::mutex mutex;
  std::list<Runner> runners;
  std::vector<std::weak_ptr<Business>> businesses;
  bool exiting = false;
};

// Never destroyed. A forked child starts a new one.
Process& this_process() {
  static Process* process = [] {
    pthread_atfork(nullptr, nullptr, [] { process = new Process; });
    return new Process;
  }();
  return *process;
}

}  // namespace

void wind_up_at_exit(std::weak_ptr<Business> business) {
  Process& process = this_process();
  const std::lock_guard lock(process.mutex);
  std::erase_if(process.businesses, [](const auto& each) { return each.expired(); });
  process.businesses.push_back(std::move(business));
}

bool start_errand(std::shared_ptr<Errand> errand) {
  wind_up_at_exit(errand);
  Process& process = this_process();
  const std::lock_guard lock(process.mutex);
  if (process.exiting) return false;
  process.runners.remove_if([](Runner& runner) {
    if (runner.ended) runner.thread.detach();
    return !runner.thread.joinable();
  });
  Runner& runner = process.runners.emplace_back();
  runner.thread = std::thread([&runner, errand = std::move(errand)]() mutable {
    pthread_setname_np(pthread_self(), "ringfold-torch");
    errand->run();
    errand.reset();
    runner.ended = true;
  });
  return true;
}

void end_errands(std::chrono::milliseconds grace) {
  Process& process = this_process();
  std::list<Runner> runners;
  std::vector<std::weak_ptr<Business>> businesses;
  {
    const std::lock_guard lock(process.mutex);
    process.exiting = true;
    runners.swap(process.runners);
    businesses.swap(process.businesses);
  }
  const Deadline deadline = deadline_in(grace);
  for (const std::weak_ptr<Business>& each : businesses) {
    if (const auto business = each.lock()) business->wind_up(deadline);
  }
  for (Runner& runner : runners) {
    if (runner.thread.joinable()) runner.thread.join();
  }
}

Birthplace::Birthplace() : process_(&this_process()) {}

bool Birthplace::is_here() const { return process_ == &this_process(); }

}  // namespace ringfold::pytorch
