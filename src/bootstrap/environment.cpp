// Start-up from RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT, or from what a launcher offers.

#include "base/errors.hpp"
#include "bootstrap/exchange.hpp"
#include "bootstrap/interfaces.hpp"
#include "bootstrap/launcher.hpp"
#include "bootstrap/master.hpp"
#include "bootstrap/member.hpp"
#include "bootstrap/mpi.hpp"

namespace ringfold::detail {
namespace {

// A job of one rank.
class Loner final : public Member {
 public:
  explicit Loner(const JoinOptions& options) : Member(0, 1, options) {}

 private:
  std::string meet() override { return "127.0.0.1"; }
  std::vector<std::string> gather(std::string_view record) override {
    return {std::string(record)};
  }
  void announce(const Error&) override {}
};

bool is_set(const char* name) { return !variable(name).empty(); }

[[noreturn]] void fail_partly_set(const char* present, const char* absent) {
  fail(ErrorCode::invalid_setting,
       "{} is set but {} is not; set all of RANK, WORLD_SIZE, MASTER_ADDR and MASTER_PORT, or none "
       "for a job of one rank",
       present, absent);
}

int read_size(const std::optional<Launcher>& launcher) {
  const auto launched = [&] { return read_number(launcher->size_variable, 1, kMaxRanks); };
  if (!is_set("WORLD_SIZE")) {
    if (launcher) return launched();
    for (const char* name : {"RANK", "MASTER_ADDR", "MASTER_PORT"}) {
      if (is_set(name)) fail_partly_set(name, "WORLD_SIZE");
    }
    return 1;
  }
  // Other differences are normal: one launched process may start several ranks.
  const int size = read_number("WORLD_SIZE", 1, kMaxRanks);
  if (size == 1 && launcher && launched() > 1) {
    fail(ErrorCode::invalid_setting,
         "WORLD_SIZE is 1 but {} is {}, so the processes that {} started would run as unrelated "
         "jobs; unset RANK and WORLD_SIZE, or make them agree",
         launcher->size_variable, launched(), launcher->name);
  }
  return size;
}

int read_rank(const std::optional<Launcher>& launcher, int size) {
  if (is_set("RANK")) return read_number("RANK", 0, size - 1);
  if (size == 1) return 0;
  if (!launcher || read_number(launcher->size_variable, 1, kMaxRanks) != size) {
    fail_partly_set("WORLD_SIZE", "RANK");
  }
  return read_number(launcher->rank_variable, 0, size - 1);
}

// MASTER_ADDR may name this host, but a job that is known to be all here needs only loopback.
std::string master_host(const std::optional<Launcher>& launcher, int size,
                        const JoinOptions& options) {
  const std::string named(variable("MASTER_ADDR"));
  const std::optional<SocketAddress> numeric = parse_address(named);
  const std::string all = std::to_string(size);
  const bool one_host =
      is_set("LOCAL_WORLD_SIZE")
          ? variable("LOCAL_WORLD_SIZE") == all
          : launcher && variable(launcher->size_variable) == all && all_on_this_host(*launcher);
  const bool chosen = !options.interface_name.empty() || (numeric && numeric->is_loopback());
  return one_host && !chosen ? "localhost" : named;
}

std::unique_ptr<Exchange> join_through(const Launcher& launcher, int rank, int size,
                                       const JoinOptions& options) {
  const int launched = read_number(launcher.size_variable, 1, kMaxRanks);
  if (launched != size) {
    fail(ErrorCode::invalid_setting,
         "WORLD_SIZE is {} but {} started {} processes; unset RANK and WORLD_SIZE, or set "
         "MASTER_ADDR and MASTER_PORT too",
         size, launcher.name, launched);
  }
  if (const std::optional<Launch> launch = launch_by(launcher, options.module_path)) {
    return join_by_invitation(*launch, rank, size, options);
  }
  if (const std::optional<Master> master = slurm_master()) {
    return join_at_master(master->host, master->port, rank, size, options, master->token);
  }
  fail(ErrorCode::invalid_setting,
       "{} started {} ranks, which need MASTER_ADDR and MASTER_PORT to find each other; set them "
       "to rank 0's host and a free port there",
       launcher.name, size);
}

}  // namespace

std::unique_ptr<Exchange> join_from_environment(const JoinOptions& options) {
  if (auto through_mpi = join_by_mpi_world_if_suitable(options)) return through_mpi;
  const std::optional<Launcher> launcher = detect_launcher();
  const int size = read_size(launcher);
  const int rank = read_rank(launcher, size);
  if (size == 1) {
    auto loner = std::make_unique<Loner>(options);
    loner->join();
    return loner;
  }
  // A site may export one of the two for other programs' sake.
  const bool has_master = is_set("MASTER_ADDR") && is_set("MASTER_PORT");
  if (!has_master && launcher) return join_through(*launcher, rank, size, options);
  if (!has_master) {
    fail_partly_set("WORLD_SIZE", is_set("MASTER_ADDR") ? "MASTER_PORT" : "MASTER_ADDR");
  }
  if (const std::optional<Launch> launch = launch_by_torchrun(rank)) {
    return join_by_invitation(*launch, rank, size, options);
  }
  const auto port = static_cast<std::uint16_t>(read_number("MASTER_PORT", 1, 65535));
  return join_at_master(master_host(launcher, size, options), port, rank, size, options);
}

}  // namespace ringfold::detail
