#include "base/errors.hpp"

#include <cerrno>
#include <new>
#include <system_error>

namespace ringfold::detail {

void fail_formatted(ErrorCode code, int culprit, fmt::string_view format, fmt::format_args args) {
  const std::string text = fmt::vformat(format, args);
  if (culprit == Error::kNoRank) throw Error(code, text);
  throw Error(code, fmt::format("rank {} {}", culprit, text), culprit);
}

std::string describe_errno(int number) { return std::generic_category().message(number); }

void fail_system(std::string_view action) {
  const int number = errno;
  fail(number == ENOMEM ? ErrorCode::out_of_memory : ErrorCode::system, "{} failed: {}", action,
       describe_errno(number));
}

Error current_error() {
  try {
    throw;
  } catch (const Error& error) {
    return error;
  } catch (const std::bad_alloc&) {
    return {ErrorCode::out_of_memory, "out of memory"};
  } catch (const std::system_error& error) {
    return {ErrorCode::system, error.what()};
  } catch (const std::exception& error) {
    return {ErrorCode::internal, error.what()};
  } catch (...) {
    return {ErrorCode::internal, "an exception of unknown type"};
  }
}

}  // namespace ringfold::detail
