#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace ringfold::cli {

struct Examples {
  std::size_t features = 0;
  // `features` for each label.
  std::vector<std::uint8_t> pixels;
  std::vector<std::uint8_t> labels;

  std::size_t size() const { return labels.size(); }
  std::span<const std::uint8_t> image(std::size_t index) const {
    return std::span(pixels).subspan(index * features, features);
  }
};

struct Dataset {
  // For people, with the credit that is due.
  std::string name;
  Examples train;
  Examples test;
  // One more than the highest label.
  std::size_t classes = 0;
  // Of all training pixels. The deviation is above 0.
  float mean = 0;
  float deviation = 1;
  // Of all pixels and labels, to tell one data set from another.
  std::uint64_t fingerprint = 0;
};

// `source` is a folder with MNIST's file names, or four files with commas between them: training
// images and labels, then test images and labels. Without one it is Debian's Fashion-MNIST. The
// four may hold `limit` bytes in all. Throws a Failure that names the file and the cause.
Dataset load_dataset(const std::optional<std::string>& source, std::uint64_t limit);

}  // namespace ringfold::cli
