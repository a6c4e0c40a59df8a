#include "adapters/c/boundary.hpp"

namespace ringfold::detail {
namespace {

static_assert(static_cast<int>(ErrorCode::internal) == RINGFOLD_ERROR_INTERNAL);
static_assert(kNoTimeout.count() == RINGFOLD_NO_TIMEOUT);

// It has no destructor, because exit handlers run after those of the thread, and may make calls.
struct LastError {
  int culprit = Error::kNoRank;
  std::array<char, 4096> text{};
};
thread_local LastError last_error;

void keep(std::string_view text, int culprit) {
  last_error.text[text.copy(last_error.text.data(), last_error.text.size() - 1)] = '\0';
  last_error.culprit = culprit;
}

}  // namespace

ringfold_status report_current_error() noexcept {
  try {
    const Error error = current_error();
    keep(error.what(), error.culprit());
    return static_cast<ringfold_status>(error.code());
  } catch (...) {
    keep("out of memory", Error::kNoRank);
    return RINGFOLD_ERROR_OUT_OF_MEMORY;
  }
}

void check_struct_size(std::size_t size, std::size_t first_size, std::string_view name) {
  constexpr std::size_t kLargest = 4096;
  if (size < first_size || size > kLargest) {
    fail(ErrorCode::invalid_argument, "{} has a struct_size of {}; start from its _INIT macro",
         name, size);
  }
}

}  // namespace ringfold::detail

using ringfold::detail::last_error;

const char* ringfold_version(void) { return ringfold::version().data(); }

const char* ringfold_status_name(ringfold_status status) {
  return status == RINGFOLD_OK ? "ok" : to_string(static_cast<ringfold::ErrorCode>(status)).data();
}

const char* ringfold_last_error(void) { return last_error.text.data(); }

int ringfold_last_error_culprit(void) { return last_error.culprit; }
