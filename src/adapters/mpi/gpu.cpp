#include "adapters/mpi/gpu.hpp"

#include "adapters/mpi/library.hpp"

namespace ringfold::detail::dropin {
namespace {

struct Vendor {
  const char* driver;
  // MPI's functions that tell whether it takes such memory.
  const char* questions[2];
};

constexpr Vendor kVendors[] = {
    {"libcuda.so", {"MPIX_Query_cuda_support"}},
    {"libamdhip64.so", {"MPIX_Query_rocm_support", "MPIX_Query_hip_support"}},
    {"libze_loader.so", {"MPIX_Query_ze_support"}}};

bool is_loaded(const char* driver) {
  const auto matches = [](dl_phdr_info* object, std::size_t, void* name) -> int {
    return std::strstr(object->dlpi_name, static_cast<const char*>(name)) != nullptr;
  };
  return dl_iterate_phdr(matches, const_cast<char*>(driver)) != 0;
}

bool mpi_denies(const Vendor& vendor) {
  for (const char* question : vendor.questions) {
    void* function = question != nullptr ? find_mpi_symbol(mpi.process.library, question) : nullptr;
    if (function != nullptr) return reinterpret_cast<int (*)()>(function)() == 0;
  }
  return false;
}

}  // namespace

void require_host_buffers() {
  for (const Vendor& vendor : kVendors) {
    if (!is_loaded(vendor.driver) || mpi_denies(vendor)) continue;
    throw Failure(MPI_ERR_OTHER, std::string(vendor.driver) +
                                     " is loaded, so buffers may be in a GPU's memory; if none is, "
                                     "turn off MPI's support for GPUs");
  }
}

}  // namespace ringfold::detail::dropin
