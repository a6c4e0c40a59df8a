#include "engine/health/health.hpp"

#include <ctime>
#include <utility>

#include "engine/mesh/mesh.hpp"
#include "engine/settings/transport_kinds.hpp"

namespace ringfold::detail {
namespace {

using namespace std::chrono_literals;
using Lane = Courier::Lane;

constexpr std::size_t kSmallJob = 32;
constexpr std::size_t kMostRemembered = 1024;
constexpr auto kFailurePatience = 200ms;
constexpr auto kFarewellPatience = 20ms;
constexpr auto kBetweenGlances = 4ms;

// A fifth of the precise clock's cost.
std::chrono::nanoseconds coarse_time() {
  timespec now{};
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return std::chrono::seconds(now.tv_sec) + std::chrono::nanoseconds(now.tv_nsec);
}

}  // namespace

Health::Health(const Mesh& mesh, std::function<Answer(GroupId)> testify)
    : mesh_(mesh), courier_(mesh), testify_(std::move(testify)), peers_(mesh.members.size()) {}

bool Health::job_is_small() const { return peers_.size() <= kSmallJob; }

bool Health::is_near(int peer) const {
  return job_is_small() || peers_[peer].contacted || is_mapped(mesh_.members[peer].transport);
}

void Health::listen() {
  courier_.collect([this](int peer, std::string_view message) {
    note_contact(peer);
    for (Bulletin& bulletin : parse_bulletins(message, static_cast<int>(peers_.size()))) {
      receive(peer, bulletin);
    }
  });
  courier_.dispatch();
}

void Health::look_around() {
  mesh_.pump();
  mesh_.notice_departures();
  listen();
}

bool Health::glance() {
  const std::chrono::nanoseconds now = coarse_time();
  if (now - last_glance_ < kBetweenGlances) return false;
  last_glance_ = now;
  look_around();
  return true;
}

void Health::receive(int peer, Bulletin& bulletin) {
  if (auto* failure = std::get_if<Failure>(&bulletin)) {
    News* const news = news_of(failure->group);
    if (news == nullptr) return;
    std::vector<Failure>& known = news->failures;
    if (known.empty() || failure->from_call < known.back().from_call) known.push_back(*failure);
  } else if (auto* excuse = std::get_if<Excuse>(&bulletin)) {
    peers_[peer].excuse = excuse->error;
  } else if (auto* farewell = std::get_if<Farewell>(&bulletin)) {
    note_farewell(peer, *farewell);
  } else if (auto* question = std::get_if<Question>(&bulletin)) {
    const auto closed = closed_.find(question->group);
    if (closed != closed_.end()) courier_.post(peer, Lane::routine, encode(closed->second));
    courier_.post(peer, Lane::routine, encode(testify_(question->group)));
  } else if (auto* answer = std::get_if<Answer>(&bulletin)) {
    News* const news = news_of(answer->group);
    if (news == nullptr) return;
    Consultation& consultation = news->consultations[peer];
    consultation = {.answer_date = consultation.asked, .answer = std::move(*answer)};
  } else if (auto* vote = std::get_if<Vote>(&bulletin)) {
    // Its retraction may be held up on the other lane.
    peers_[peer].excuse.reset();
    if (News* const news = news_of(vote->group)) news->votes[{peer, vote->round % 2 != 0}] = *vote;
  }
}

void Health::note_farewell(int peer, const Farewell& farewell) {
  News* const news = news_of(farewell.group);
  if (news != nullptr) news->departures.try_emplace(peer, farewell, Clock::now());
}

Health::News* Health::news_of(GroupId group) {
  if (closed_.contains(group)) return nullptr;
  if (!files_.contains(group)) {
    if (early_files_.size() == kMostRemembered) {
      const auto oldest = files_.find(early_files_.front());
      if (oldest != files_.end() && !oldest->second.open) files_.erase(oldest);
      early_files_.pop_front();
    }
    early_files_.push_back(group);
  }
  return &files_[group].news;
}

const Health::News& Health::open(GroupId group) {
  File& file = files_[group];
  file.open = true;
  return file.news;
}

void Health::close(const Farewell& farewell, std::span<const int> members) {
  files_.erase(farewell.group);
  if (closings_.size() == kMostRemembered) {
    closed_.erase(closings_.front());
    closings_.pop_front();
  }
  closings_.push_back(farewell.group);
  closed_[farewell.group] = farewell;
  const std::string record = encode(farewell);
  for (const int peer : members) {
    if (is_near(peer) && !courier_.overdue(peer)) {
      courier_.post(peer, Lane::routine, record);
    }
  }
  // Ranks that never wait must still make room for each other's farewells.
  glance();
  listen();
  courier_.see_off(kFarewellPatience);
}

void Health::tell_failure(const Failure& failure, std::span<const int> members, bool first) {
  const std::string record = encode(failure);
  // Descriptors may run out on the way through the others.
  for (const bool near : {true, false}) {
    for (const int peer : members) {
      if (is_near(peer) == near && (near || first)) courier_.post(peer, Lane::urgent, record);
    }
  }
  const std::string excuse = encode(Excuse{failure.error});
  for (int peer = 0; peer < std::ssize(peers_); ++peer) {
    if (!is_near(peer) || courier_.overdue(peer)) continue;
    courier_.post(peer, Lane::routine, excuse);
    has_excuse_ = peers_[peer].holds_our_excuse = true;
  }
  see_off();
}

void Health::see_off() { courier_.see_off(kFailurePatience); }

void Health::retract_excuse() {
  if (!std::exchange(has_excuse_, false)) return;
  const std::string record = encode(Excuse{});
  for (int peer = 0; peer < std::ssize(peers_); ++peer) {
    if (std::exchange(peers_[peer].holds_our_excuse, false)) {
      courier_.post(peer, Lane::routine, record);
    }
  }
}

void Health::tell(const Vote& vote, std::span<const int> members) {
  const std::string record = encode(vote);
  for (const int peer : members) courier_.post(peer, Lane::urgent, record);
}

const Health::Consultation& Health::consult(GroupId group, int peer, Deadline since) {
  Consultation& consultation = files_.at(group).news.consultations[peer];
  if (consultation.asked == Deadline{} && consultation.answer_date < since) {
    courier_.post(peer, Lane::routine, encode(Question{group}));
    consultation.asked = Clock::now();
  }
  return consultation;
}

}  // namespace ringfold::detail
