// The GPUs that this process sees. Their numbers are its own, so ranks name them by UUID.
#pragma once

#include <array>
#include <string>
#include <vector>

namespace ringfold::detail::device {

using Uuid = std::array<char, 16>;

struct Gpu {
  Uuid uuid{};
  std::string name;
  int multiprocessors = 0;
};

// By number. Makes no context. Throws `unsupported` if there is no driver or no device.
std::vector<Gpu> visible_gpus();

// The number that `device` stands for, which may be kCurrentDevice. Throws if there is no such GPU.
int choose_device(int device, const std::vector<Gpu>& gpus);

}  // namespace ringfold::detail::device
