#include "transports/cuda_ipc/links.hpp"

#include <algorithm>
#include <map>
#include <string>
#include <thread>

#include "base/errors.hpp"
#include "cuda/runtime/runtime.hpp"
#include "transports/cuda_ipc/store_kernel.hpp"

namespace ringfold::detail::device {
namespace {

// Between these lie the driver's performance ranks.
constexpr Grade kSameGpu = 0;
constexpr Grade kBestPeer = 1;
constexpr Grade kWorstPeer = 4;
constexpr Grade kStaged = 5;
constexpr Grade kProxied = kWorstGrade;

const char* name_of(Path path) { return path == Path::peer ? "peer access" : "host staging"; }

// Why `attempt` failed, or nothing. A passing lack of memory must not settle on a slow path.
std::string obstacle_to(const std::function<void()>& attempt) {
  try {
    attempt();
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    return error.what();
  }
  return {};
}

// What one end of a pair found.
struct Finding {
  std::string obstacle;
  Grade grade = kProxied;
};

// One rank's part in trying a path to some peers. Its memory is kept with the group's, because
// freeing it now would wait for all that the program has running on the device.
class Trial {
 public:
  Trial(const Party& party, Sharing& sharing, Path path, std::vector<int> peers)
      : party_(party),
        sharing_(sharing),
        path_(path),
        peers_(std::move(peers)),
        bytes_(in_pages(party.size() * sizeof(std::uint64_t))),
        findings_(party.size()) {}

  // Collective. Each rank's record has its findings about its peers.
  std::vector<std::string> run() {
    const std::vector<std::string> offers = party_.round([&](WireWriter& out) { offer(out); });
    party_.round([&](WireWriter&) { store(offers); });
    return party_.round([&](WireWriter& out) { read_back(out); });
  }

  // Set where a store of the peer's did not arrive, which may only follow from its own obstacle.
  static constexpr std::string_view kLost = "a kernel's store did not arrive";

 private:
  static std::uint64_t word_of(int rank) { return 0x70726f6f'66000000 + rank; }

  void offer(WireWriter& out) {
    if (peers_.empty()) return;
    const std::string obstacle = obstacle_to(
        [&] { own_ = sharing_.share(path_, bytes_, peers_, "proving the paths to peers"); });
    for (const int peer : peers_) findings_[peer].obstacle = obstacle;
    out.value(own_.offer);
  }

  void store(const std::vector<std::string>& offers) {
    if (own_.address == nullptr) return;
    const OwnedStream stream = make_stream();
    cudaError_t launched = cudaSuccess;
    std::vector<std::pair<int, std::byte*>> targets;
    for (const int peer : peers_) {
      const auto offer = WireReader(offers[peer]).value<Offer>();
      if (offer.pointer == nullptr) continue;
      findings_[peer].obstacle = obstacle_to(
          [&] { targets.emplace_back(peer, sharing_.reach(path_, peer, offer, 0, bytes_)); });
    }
    for (const auto& [peer, target] : targets) {
      if (launched != cudaSuccess) break;
      launched = launch_store(reinterpret_cast<std::uint64_t*>(target) + party_.rank(),
                              word_of(party_.rank()), stream.get());
    }
    const cudaError_t ended = cudaStreamSynchronize(stream.get());
    // Even after an error, no kernel may be left running on memory that its owner then frees.
    while (ended != cudaSuccess && cudaStreamQuery(stream.get()) == cudaErrorNotReady) {
      std::this_thread::yield();
    }
    check(ended, "storing into a peer's memory");
    check(launched, "launching a kernel");
  }

  void read_back(WireWriter& out) {
    std::vector<std::uint64_t> words(party_.size());
    if (own_.address != nullptr) {
      const OwnedStream stream = make_stream();
      check(cudaMemcpyAsync(words.data(), own_.address, words.size() * sizeof(std::uint64_t),
                            cudaMemcpyDefault, stream.get()),
            "reading what peers stored");
      check(cudaStreamSynchronize(stream.get()), "reading what peers stored");
    }
    for (const int peer : peers_) {
      Finding& finding = findings_[peer];
      if (finding.obstacle.empty() && words[peer] != word_of(peer)) finding.obstacle = kLost;
      if (finding.obstacle.empty()) finding.grade = grade_of(peer);
      out.value(peer).text(finding.obstacle).value(finding.grade);
    }
  }

  Grade grade_of(int peer) const {
    if (path_ == Path::staged) return kStaged;
    if (party_.same_gpu(party_.rank(), peer)) return kSameGpu;
    const std::optional<int> device = party_.device_of(peer);
    if (!device) return kWorstPeer;
    int performance = 0;
    if (cudaDeviceGetP2PAttribute(&performance, cudaDevP2PAttrPerformanceRank, party_.device(),
                                  *device) != cudaSuccess) {
      cudaGetLastError();
      return kWorstPeer;
    }
    return static_cast<Grade>(kBestPeer + std::clamp(performance, 0, kWorstPeer - kBestPeer));
  }

  const Party& party_;
  Sharing& sharing_;
  Path path_;
  std::vector<int> peers_;
  std::size_t bytes_;
  Sharing::Shared own_;
  std::vector<Finding> findings_;
};

// The lower rank first.
using Pair = std::pair<int, int>;

// Both ends' findings as one. An end that cannot see the other's GPU knows no better grade.
std::map<Pair, Finding> combine(const std::vector<std::string>& records) {
  std::map<Pair, Finding> pairs;
  for (int rank = 0; rank < std::ssize(records); ++rank) {
    for (WireReader in(records[rank]); !in.done();) {
      const int peer = in.value<int>();
      const std::string_view obstacle = in.text();
      Finding& both = pairs[std::minmax(rank, peer)];
      if (!obstacle.empty() && (both.obstacle.empty() || both.obstacle == Trial::kLost)) {
        both.obstacle = obstacle;
      }
      both.grade = std::min(both.grade, in.value<Grade>());
    }
  }
  return pairs;
}

class Prover {
 public:
  Prover(const Party& party, Sharing& sharing)
      : party_(party), setup_(party.setup()), sharing_(sharing), size_(party.size()) {
    links_.paths.assign(size_ * size_, Path::proxied);
    links_.grades.assign(size_ * size_, kProxied);
  }

  Links run() {
    for (int a = 0; a < party_.size(); ++a) {
      settle({a, a}, Path::peer, kSameGpu);
      for (int b = a + 1; b < party_.size(); ++b) {
        if (party_.same_host(a, b)) {
          open_[{a, b}];
        } else if (setup_.worst != Path::proxied) {
          refuse({a, b}, "they are on different hosts");
        }
      }
    }
    for (const Path path : {Path::peer, Path::staged}) {
      if (path >= setup_.best && path <= setup_.worst && !open_.empty()) attempt(path);
    }
    if (!open_.empty() && setup_.worst != Path::proxied) {
      refuse(open_.begin()->first, open_.begin()->second);
    }
    if (party_.rank() == 0) report_fallbacks();
    return std::move(links_);
  }

 private:
  void attempt(Path path) {
    std::vector<int> peers;
    for (int peer = 0; peer < party_.size(); ++peer) {
      if (open_.contains(std::minmax(peer, setup_.rank))) peers.push_back(peer);
    }
    for (const auto& [pair, finding] : combine(Trial(party_, sharing_, path, peers).run())) {
      if (finding.obstacle.empty()) {
        settle(pair, path, finding.grade);
        open_.erase(pair);
        continue;
      }
      const std::string reason = fmt::format("no {}: {}", name_of(path), finding.obstacle);
      open_[pair] += (open_[pair].empty() ? "" : "; ") + reason;
      fallbacks_[reason].push_back(pair);
    }
  }

  void settle(Pair pair, Path path, Grade grade) {
    const auto [a, b] = pair;
    links_.paths[a * size_ + b] = links_.paths[b * size_ + a] = path;
    links_.grades[a * size_ + b] = links_.grades[b * size_ + a] = grade;
  }

  [[noreturn]] void refuse(Pair pair, std::string_view why) const {
    fail(ErrorCode::unsupported,
         "RINGFOLD_TRANSPORT allows no path between the devices of ranks {} and {}: {}",
         setup_.world_ranks[pair.first], setup_.world_ranks[pair.second], why);
  }

  void report_fallbacks() const {
    for (const auto& [reason, pairs] : fallbacks_) {
      setup_.log(LogLevel::warn, "the devices of ranks {} and {}{} take a slower path, with {}",
                 setup_.world_ranks[pairs[0].first], setup_.world_ranks[pairs[0].second],
                 pairs.size() == 1 ? "" : fmt::format(" (one of {} such pairs)", pairs.size()),
                 reason);
    }
  }

  const Party& party_;
  const Setup& setup_;
  Sharing& sharing_;
  std::size_t size_;
  Links links_;
  // Pairs of one host that have no path yet, and why.
  std::map<Pair, std::string> open_;
  std::map<std::string, std::vector<Pair>> fallbacks_;
};

}  // namespace

Links prove_links(const Party& party, Sharing& sharing) { return Prover(party, sharing).run(); }

}  // namespace ringfold::detail::device
