#include "adapters/torch/fresh_store.hpp"

#include <random>

#include "adapters/torch/interpreter.hpp"

namespace ringfold::pytorch {
namespace {

std::string random_word() {
  std::random_device random;
  return c10::str(random(), "-", random(), "/");
}

}  // namespace

FreshStore::FreshStore(c10d::Store& store, int rank, int size)
    : store_(store), rank_(rank), word_(random_word()) {
  if (rank != 0) {
    store_.set(c10::str("question of ", rank), word_);
    return;
  }
  prefix_ = word_;
  for (int peer = 1; peer < size; ++peer) asking_.emplace(peer, "");
}

void FreshStore::set(std::string_view key, std::string_view value) {
  if (learn_prefix()) return store_.set(c10::str(*prefix_, key), std::string(value));
  held_[std::string(key)] = value;
}

std::optional<std::string> FreshStore::get(std::string_view key) {
  if (!std::exchange(was_interrupted_, interrupted()) && was_interrupted_) {
    throw std::runtime_error("it was interrupted");
  }
  if (!learn_prefix()) {
    const auto own = held_.find(key);
    return own != held_.end() ? std::optional(own->second) : std::nullopt;
  }
  std::optional<std::string> value = find(c10::str(*prefix_, key));
  if (!value) answer_peers();
  return value;
}

std::optional<std::string> FreshStore::find(const std::string& key) {
  if (!store_.check({key})) return std::nullopt;
  return store_.get_to_str(key);
}

bool FreshStore::learn_prefix() {
  if (prefix_) return true;
  prefix_ = find(word_ + "answer");
  if (!prefix_) return false;
  store_.set(c10::str(*prefix_, "answered ", rank_), "yes");
  for (const auto& [key, value] : held_) store_.set(*prefix_ + key, value);
  return true;
}

void FreshStore::answer_peers() {
  std::erase_if(asking_, [&](const auto& peer) {
    return store_.check({c10::str(word_, "answered ", peer.first)});
  });
  for (auto& [peer, last_word] : asking_) {
    const std::optional<std::string> word = find(c10::str("question of ", peer));
    if (word && std::exchange(last_word, *word) != *word) store_.set(*word + "answer", word_);
  }
}

}  // namespace ringfold::pytorch
