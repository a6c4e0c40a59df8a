#include "train/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <filesystem>
#include <sstream>

#include "failure.hpp"
#include "train/idx.hpp"

namespace ringfold::cli {
namespace {

namespace fs = std::filesystem;

constexpr const char* kFashionMnist = "/usr/share/datasets/fashion-mnist";

bool is_folder(const std::string& path) {
  std::error_code ignored;
  return fs::is_directory(path, ignored);
}

// Some copies of MNIST have a dot before "idx".
std::string find_file(const fs::path& folder, std::string_view part, int dimensions) {
  for (const char* suffix : {"", ".gz"}) {
    for (const char joint : {'-', '.'}) {
      const fs::path path =
          folder / fmt::format("{}{}idx{}-ubyte{}", part, joint, dimensions, suffix);
      if (std::error_code ignored; fs::exists(path, ignored)) return path;
    }
  }
  throw Failure(fmt::format("'{}' has no {}-idx{}-ubyte, with or without .gz", folder.string(),
                            part, dimensions));
}

std::vector<std::string> find_files(const std::string& source) {
  if (is_folder(source)) {
    return {find_file(source, "train-images", 3), find_file(source, "train-labels", 1),
            find_file(source, "t10k-images", 3), find_file(source, "t10k-labels", 1)};
  }
  std::vector<std::string> files;
  std::istringstream list(source);
  for (std::string file; std::getline(list, file, ',');) files.push_back(file);
  if (files.size() == 4) return files;
  throw usage_error(fmt::format(
      "--data: '{}' is neither a folder nor TRAIN_IMAGES,TRAIN_LABELS,TEST_IMAGES,TEST_LABELS",
      source));
}

Examples read_examples(const std::string& images_path, const std::string& labels_path,
                       std::uint64_t& room) {
  IdxArray images = read_idx(images_path, room);
  room -= images.values.size();
  if (images.shape.size() == 1) {
    throw Failure(
        fmt::format("'{}' should hold images, but has one dimension, as labels do", images_path));
  }
  IdxArray labels = read_idx(labels_path, room);
  room -= labels.values.size();
  if (labels.shape.size() != 1) {
    throw Failure(fmt::format("'{}' should hold labels, but has {} dimensions, as images do",
                              labels_path, labels.shape.size()));
  }
  if (images.shape[0] != labels.shape[0]) {
    throw Failure(fmt::format("'{}' has {} images, but '{}' has {} labels", images_path,
                              images.shape[0], labels_path, labels.shape[0]));
  }
  return {images.values.size() / images.shape[0], std::move(images.values),
          std::move(labels.values)};
}

// Integer sums, so that every machine gets the same two numbers.
void measure_pixels(Dataset& data) {
  std::uint64_t sum = 0;
  std::uint64_t squares = 0;
  for (const std::uint64_t pixel : data.train.pixels) {
    sum += pixel;
    squares += pixel * pixel;
  }
  const auto count = static_cast<double>(data.train.pixels.size());
  const double mean = static_cast<double>(sum) / count;
  const double variance = static_cast<double>(squares) / count - mean * mean;
  data.mean = static_cast<float>(mean);
  data.deviation = variance > 0 ? static_cast<float>(std::sqrt(variance)) : 1;
}

// Checkpoints hold it, so it must stay as it is.
std::uint64_t fingerprint(const Dataset& data) {
  constexpr std::uint64_t kOdd = 0x9e37'79b9'7f4a'7c15;
  std::uint64_t hash = 0;
  for (const Examples* examples : {&data.train, &data.test}) {
    for (std::size_t i = 0; i < examples->size(); ++i) {
      std::uint64_t image = examples->labels[i];
      std::uint64_t place = 0;
      for (const std::uint64_t pixel : examples->image(i)) image += pixel * (place += kOdd);
      hash = (std::rotl(hash, 29) ^ image) * kOdd;
    }
  }
  return hash;
}

}  // namespace

Dataset load_dataset(const std::optional<std::string>& source, std::uint64_t limit) {
  if (!source && !is_folder(kFashionMnist)) {
    throw Failure(fmt::format(
        "Fashion-MNIST is not in {}; install dataset-fashion-mnist, or name IDX files with --data",
        kFashionMnist));
  }
  const std::vector<std::string> files = find_files(source.value_or(kFashionMnist));
  Dataset data{source.value_or("Fashion-MNIST (Zalando SE, MIT licence)")};
  data.train = read_examples(files[0], files[1], limit);
  data.test = read_examples(files[2], files[3], limit);
  if (data.train.features != data.test.features) {
    throw Failure(fmt::format("the images of '{}' have {} pixels, but those of '{}' have {}",
                              files[0], data.train.features, files[2], data.test.features));
  }
  data.classes =
      1U + std::max(std::ranges::max(data.train.labels), std::ranges::max(data.test.labels));
  measure_pixels(data);
  data.fingerprint = fingerprint(data);
  return data;
}

}  // namespace ringfold::cli
