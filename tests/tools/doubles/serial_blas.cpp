// Calls itself a serial OpenBLAS. Its "product" is the number of threads that are in it.

#include <unistd.h>

#include <atomic>

#pragma GCC visibility push(default)

extern "C" int openblas_get_parallel() { return 0; }

extern "C" void cblas_sgemm(int /*order*/, int /*left_form*/, int /*right_form*/, int /*rows*/,
                            int /*columns*/, int /*depth*/, float /*alpha*/, const float* /*left*/,
                            int /*left_stride*/, const float* /*right*/, int /*right_stride*/,
                            float /*beta*/, float* product, int /*product_stride*/) {
  static std::atomic<int> inside = 0;
  ++inside;
  ::usleep(2000);
  *product = static_cast<float>(inside--);
}

#pragma GCC visibility pop
