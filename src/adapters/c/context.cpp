#include <bit>
#include <cstddef>

#include "adapters/c/boundary.hpp"

namespace ringfold::detail {
namespace {

Options options_from(const ringfold_options* given) {
  constexpr std::size_t kFirstSize = offsetof(ringfold_options, trace) + sizeof(char*);
  const ringfold_options known = read_struct(given, kFirstSize, "ringfold_options");
  if (known.reproducible < RINGFOLD_DEFAULT || known.reproducible > RINGFOLD_OFF) {
    fail(ErrorCode::invalid_setting,
         "the reproducible option is {}: use RINGFOLD_DEFAULT, RINGFOLD_ON or RINGFOLD_OFF",
         known.reproducible);
  }
  Options options{.transport = or_empty(known.transport),
                  .algorithm = or_empty(known.algorithm),
                  .timeout = timeout_from(known.timeout_ms),
                  .interface_name = or_empty(known.interface_name),
                  .single_copy = or_empty(known.single_copy),
                  .host_id = or_empty(known.host_id),
                  .link_timeout = timeout_from(known.link_timeout_ms),
                  .token = or_empty(known.token),
                  .trace = or_empty(known.trace)};
  if (known.reproducible != RINGFOLD_DEFAULT)
    options.reproducible = known.reproducible == RINGFOLD_ON;
  return options;
}

class CallbackStore final : public Store {
 public:
  explicit CallbackStore(const ringfold_store* given)
      : store_(read_struct(&non_null(given, "store"), offsetof(ringfold_store, get) + sizeof(void*),
                           "ringfold_store")) {
    if (store_.set == nullptr || store_.get == nullptr) {
      fail(ErrorCode::invalid_argument, "the store's set or get function is null");
    }
  }

  void set(std::string_view key, std::string_view value) override {
    check("set", key,
          store_.set(store_.user, std::string(key).c_str(), value.data(), value.size()));
  }

  std::optional<std::string> get(std::string_view key) override {
    constexpr std::int64_t kLargestValue = std::int64_t{1} << 30;
    std::string value(1024, '\0');
    for (;;) {
      std::int64_t size = -1;
      check("get", key,
            store_.get(store_.user, std::string(key).c_str(), value.data(), value.size(), &size));
      if (size < 0) return std::nullopt;
      if (size > kLargestValue)
        fail(ErrorCode::system, "the store has {} bytes under {}", size, key);
      const bool fitted = static_cast<std::size_t>(size) <= value.size();
      value.resize(size);
      if (fitted) return value;
    }
  }

 private:
  static void check(std::string_view action, std::string_view key, int status) {
    if (status != 0)
      fail(ErrorCode::system, "the store's {} of {} returned {}", action, key, status);
  }

  ringfold_store store_;
};

template <typename Make>
ringfold_status make_context(ringfold_context* context, Make make) {
  return guarded([&] {
    non_null(context, "context") = nullptr;
    *context = handles().contexts.add(make());
  });
}

}  // namespace
}  // namespace ringfold::detail

using namespace ringfold;
using namespace ringfold::detail;

ringfold_status ringfold_unique_id_create(const ringfold_options* options, ringfold_unique_id* id) {
  return guarded([&] {
    ringfold_unique_id& result = non_null(id, "id");
    result = std::bit_cast<ringfold_unique_id>(UniqueId::create(options_from(options)));
  });
}

ringfold_status ringfold_context_from_environment(const ringfold_options* options,
                                                  ringfold_context* context) {
  return make_context(context, [&] { return Context::from_environment(options_from(options)); });
}

ringfold_status ringfold_context_from_unique_id(const ringfold_unique_id* id, int rank, int size,
                                                const ringfold_options* options,
                                                ringfold_context* context) {
  return make_context(context, [&] {
    return Context::from_unique_id(std::bit_cast<UniqueId>(non_null(id, "id")), rank, size,
                                   options_from(options));
  });
}

ringfold_status ringfold_context_from_store(const ringfold_store* store, int rank, int size,
                                            const ringfold_options* options,
                                            ringfold_context* context) {
  return make_context(context, [&] {
    CallbackStore callbacks(store);
    return Context::from_store(callbacks, rank, size, options_from(options));
  });
}

ringfold_status ringfold_context_from_mpi_handle(int fortran_communicator,
                                                 const ringfold_options* options,
                                                 ringfold_context* context) {
  return make_context(context, [&] {
    return Context::from_mpi_handle(fortran_communicator, options_from(options));
  });
}

ringfold_status ringfold_context_world(ringfold_context context, ringfold_comm* comm) {
  return guarded([&] {
    non_null(comm, "comm") = nullptr;
    *comm = handles().comms.add(handles().contexts[context].world());
  });
}

ringfold_status ringfold_context_recent_calls(ringfold_context context, char* text, size_t capacity,
                                              size_t* size) {
  return guarded([&] {
    std::size_t& needed = non_null(size, "size");
    std::string all;
    for (const std::string& line : handles().contexts[context].recent_calls()) all += line + '\n';
    needed = all.size() + 1;
    if (capacity != 0) text[all.copy(&non_null(text, "text"), capacity - 1)] = '\0';
  });
}

ringfold_status ringfold_context_destroy(ringfold_context context) {
  return guarded([&] { handles().contexts.remove(context); });
}
