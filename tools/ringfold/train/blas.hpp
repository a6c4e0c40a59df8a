// Matrix products from a BLAS that is loaded only by the commands that train, so that the others
// pay nothing for it and the build does not need it.
#pragma once

#include <cstddef>
#include <mutex>
#include <optional>
#include <string>

namespace ringfold::cli {

// Row by row, without gaps.
struct Matrix {
  const float* data = nullptr;
  std::size_t rows = 0;
  std::size_t columns = 0;
  // Whether `data` holds the transpose.
  bool flipped = false;

  Matrix transposed() const { return {data, columns, rows, !flipped}; }
};

class Blas {
 public:
  // Loads `file`, or else OpenBLAS, for good and with no threads of its own. It changes the
  // environment, so the process must have one thread. Throws a Failure that says what to install.
  explicit Blas(const std::optional<std::string>& file);

  // Such as "OpenBLAS, Haswell kernels".
  const std::string& name() const { return name_; }

  // Whether threads that multiply must wait for each other.
  bool takes_turns() const { return takes_turns_; }

  // product = left × right. No dimension is 0. Any thread may call it.
  void multiply(const Matrix& left, const Matrix& right, float* product) const;

 private:
  using Sgemm = void(int, int, int, int, int, int, float, const float*, int, const float*, int,
                     float, float*, int);

  Sgemm* sgemm_ = nullptr;
  std::string name_;
  bool takes_turns_ = false;
  mutable std::mutex turn_;
};

}  // namespace ringfold::cli
