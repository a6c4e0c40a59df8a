#include "train/blas.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>

#include "failure.hpp"

namespace ringfold::cli {
namespace {

// The values of CBLAS's enums, which its standard fixes.
constexpr int kRowMajor = 101;
constexpr int kAsItIs = 111;
constexpr int kTransposed = 112;

// OpenBLAS knows processors by model, and takes one that is newer than itself for a Pentium 4.
void choose_kernels_by_features() {
#ifdef __x86_64__
  if (!__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma")) return;
  const bool wide = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                    __builtin_cpu_supports("avx512dq");
  ::setenv("OPENBLAS_CORETYPE", wide ? "SkylakeX" : "Haswell", 0);
#endif
}

}  // namespace

Blas::Blas(const std::optional<std::string>& file) : name_(file.value_or("libopenblas.so.0")) {
  // The ranks are the parallelism, and a product's bits may depend on how many threads share it.
  for (const char* name :
       {"OPENBLAS_NUM_THREADS", "OMP_NUM_THREADS", "MKL_NUM_THREADS", "BLIS_NUM_THREADS"})
    ::setenv(name, "1", 1);
  choose_kernels_by_features();

  void* library = ::dlopen(name_.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (library != nullptr) sgemm_ = reinterpret_cast<Sgemm*>(::dlsym(library, "cblas_sgemm"));
  if (sgemm_ == nullptr) {
    throw Failure(fmt::format(
        "the model needs a BLAS ({}); install libopenblas0-serial, or name a library that has "
        "cblas_sgemm with --blas",
        ::dlerror()));
  }
  if (void* core_name = ::dlsym(library, "openblas_get_corename")) {
    name_ = fmt::format("OpenBLAS, {} kernels", reinterpret_cast<const char* (*)()>(core_name)());
  }
  // OpenBLAS's serial build hands out its scratch memory without a lock, so threads would spoil
  // each other's products.
  if (void* parallel = ::dlsym(library, "openblas_get_parallel")) {
    takes_turns_ = reinterpret_cast<int (*)()>(parallel)() == 0;
  }
}

void Blas::multiply(const Matrix& left, const Matrix& right, float* product) const {
  const auto form = [](const Matrix& matrix) { return matrix.flipped ? kTransposed : kAsItIs; };
  const auto stride = [](const Matrix& matrix) {
    return static_cast<int>(matrix.flipped ? matrix.rows : matrix.columns);
  };
  const auto columns = static_cast<int>(right.columns);
  std::unique_lock turn(turn_, std::defer_lock);
  if (takes_turns_) turn.lock();
  sgemm_(kRowMajor, form(left), form(right), static_cast<int>(left.rows), columns,
         static_cast<int>(left.columns), 1, left.data, stride(left), right.data, stride(right), 0,
         product, columns);
}

}  // namespace ringfold::cli
