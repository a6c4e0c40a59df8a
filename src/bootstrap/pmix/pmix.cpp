// The PMIx module. The library counts its users, so MPI can use it before, after or meanwhile.

#include <pmix.h>
#include <unistd.h>

#include <future>
#include <utility>

#include "base/errors.hpp"
#include "bootstrap/noticeboard.hpp"

namespace ringfold::detail {
namespace {

void check(pmix_status_t status, const char* action) {
  if (status == PMIX_SUCCESS) return;
  fail(ErrorCode::system,
       "{} failed with the launcher's PMIx server: {}; set MASTER_ADDR and MASTER_PORT instead",
       action, PMIx_Error_string(status));
}

// A launcher takes a process that has not said goodbye for one that crashed, and lets it connect
// only once. So the session lasts until exit.
class Session {
 public:
  Session() { check(PMIx_Init(&self_, nullptr, 0), "connecting"); }
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  ~Session() {
    if (getpid() == process_) PMIx_Finalize(nullptr, 0);
  }

  const pmix_proc_t& self() const { return self_; }

 private:
  pmix_proc_t self_{};
  pid_t process_ = getpid();
};

// Owned by the callback, which may come after the wait has been given up.
struct Fence {
  pmix_proc_t everyone;
  pmix_info_t collect{};
  std::promise<pmix_status_t> outcome;

  static void on_end(pmix_status_t status, void* self) {
    std::unique_ptr<Fence>(static_cast<Fence*>(self))->outcome.set_value(status);
  }
};

void await_everyone(const pmix_proc_t& self, Deadline deadline) {
  auto* fence = new Fence{self};
  fence->everyone.rank = PMIX_RANK_WILDCARD;
  std::string_view(PMIX_COLLECT_DATA).copy(fence->collect.key, PMIX_MAX_KEYLEN);
  fence->collect.value.type = PMIX_BOOL;
  fence->collect.value.data.flag = true;
  std::future<pmix_status_t> outcome = fence->outcome.get_future();
  const pmix_status_t status =
      PMIx_Fence_nb(&fence->everyone, 1, &fence->collect, 1, Fence::on_end, fence);
  if (status != PMIX_SUCCESS) {
    Fence::on_end(status == PMIX_OPERATION_SUCCEEDED ? PMIX_SUCCESS : status, fence);
  }
  while (outcome.wait_for(std::chrono::milliseconds(poll_timeout(deadline))) !=
         std::future_status::ready) {
    if (Clock::now() < deadline) continue;
    fail(ErrorCode::timeout,
         "the launcher's PMIx server did not answer within the timeout; every process that it "
         "started must make a context");
  }
  check(outcome.get(), "waiting for the other ranks");
}

class PmixBoard final : public Noticeboard {
 public:
  std::string share(const std::string& key, const std::string& text, Deadline deadline) override {
    static const Session session;
    pmix_proc_t first = session.self();
    const bool is_first = std::exchange(first.rank, 0) == 0;
    if (is_first) {
      pmix_value_t value{.type = PMIX_STRING};
      value.data.string = const_cast<char*>(text.c_str());
      check(PMIx_Put(PMIX_GLOBAL, key.c_str(), &value), "publishing");
      check(PMIx_Commit(), "publishing");
    }
    await_everyone(session.self(), deadline);
    if (is_first) return text;

    pmix_value_t* value = nullptr;
    check(PMIx_Get(&first, key.c_str(), nullptr, 0, &value), "reading");
    if (value->type != PMIX_STRING) check(PMIX_ERR_TYPE_MISMATCH, "reading");
    std::string found = value->data.string;
    // By hand, as the function that does this differs between versions.
    free(value->data.string);
    free(value);
    return found;
  }
};

}  // namespace
}  // namespace ringfold::detail

extern "C" RINGFOLD_API const ringfold::detail::OpenPmix ringfold_open_pmix =
    []() -> std::unique_ptr<ringfold::detail::Noticeboard> {
  return std::make_unique<ringfold::detail::PmixBoard>();
};
