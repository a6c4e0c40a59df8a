#include "transports/ucx/library.hpp"

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <string>
#include <vector>

#include "base/errors.hpp"
#include "base/system.hpp"

namespace ringfold::detail::ucx {
namespace {

constexpr const char* kFile = "libucp.so.0";

std::string name_of(std::string_view assignment) {
  return std::string(assignment.substr(0, assignment.find('=')));
}

// Adds variables that are not set, for as long as it lives. It swaps the whole environment, because
// setenv() may free memory that another thread is reading.
class PassingVariables {
 public:
  explicit PassingVariables(const std::vector<const char*>& assignments) : original_(environ) {
    for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
      entries_.push_back(*entry);
    }
    for (const char* assignment : assignments) {
      if (std::getenv(name_of(assignment).c_str()) != nullptr) continue;
      entries_.push_back(const_cast<char*>(assignment));
      added_.push_back(name_of(assignment));
    }
    entries_.push_back(nullptr);
    // Never freed, for the same reason. Volatile, so that a leak checker finds it.
    static std::vector<char*>* volatile lasting = nullptr;
    lasting = new std::vector<char*>(entries_);
    __atomic_store_n(&environ, installed_ = lasting->data(), __ATOMIC_RELEASE);
  }

  ~PassingVariables() {
    if (environ == installed_ && std::equal(entries_.begin(), entries_.end(), installed_)) {
      __atomic_store_n(&environ, original_, __ATOMIC_RELEASE);
      return;
    }
    // Someone has changed the environment meanwhile, and the original may be gone.
    for (const std::string& name : added_) ::unsetenv(name.c_str());
  }

 private:
  char** original_;
  char** installed_ = nullptr;
  std::vector<char*> entries_;
  std::vector<std::string> added_;
};

void* open_library() {
  // UCX reads these while it is being loaded, and offers no other way to set them.
  std::vector<const char*> settings{"UCX_HANDLE_ERRORS=none", "UCX_DEBUG_SIGNO=0",
                                    "UCX_LOG_FILE=stderr"};
  // It patches munmap() and its kin to keep its cache of registrations right. Only RDMA needs that.
  if (!has_rdma_device()) settings.push_back("UCX_MEM_EVENTS=n");
  const PassingVariables passing(settings);
  void* const handle = ::dlopen(kFile, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
  if (handle == nullptr) {
    fail(ErrorCode::unsupported,
         "UCX cannot be loaded ({}): install UCX 1.13 or later (libucx0 on Debian and Ubuntu, ucx "
         "elsewhere), or name the folder of {} in LD_LIBRARY_PATH",
         ::dlerror(), kFile);
  }
  return handle;
}

void* find(void* handle, const char* name) {
  void* const address = ::dlsym(handle, name);
  if (address == nullptr) {
    fail(ErrorCode::unsupported, "{} lacks {}: install UCX 1.13 or later", kFile, name);
  }
  return address;
}

Library load() {
  void* const handle = open_library();
  Library library{};
#define RINGFOLD_FIND(name) \
  library.name = reinterpret_cast<decltype(library.name)>(find(handle, "ucp_" #name));
  RINGFOLD_UCP_FUNCTIONS(RINGFOLD_FIND)
#undef RINGFOLD_FIND
  library.describe =
      reinterpret_cast<decltype(library.describe)>(find(handle, "ucs_status_string"));
  return library;
}

}  // namespace

const Library& ucp() {
  static const Library kLibrary = load();
  return kLibrary;
}

void check(ucs_status_t status, std::string_view action) {
  if (status != UCS_OK)
    fail(ErrorCode::system, "UCX cannot {}: {}", action, ucp().describe(status));
}

}  // namespace ringfold::detail::ucx
