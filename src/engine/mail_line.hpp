#pragma once

#include <deque>
#include <functional>
#include <map>

#include "engine/roster.hpp"
#include "engine/transfer.hpp"

namespace ringfold::detail {

// A message as its receiver first meets it.
struct Letter {
  int source = 0;
  Label label;
  // A small message's payload comes with it, and is valid while the letter is being delivered. A
  // large one is only on offer, under a number from 1, and stays with its sender until asked for.
  const std::byte* payload = nullptr;
  std::uint64_t offer = 0;
};

// Carries sends and receives between this rank and one peer. It does no matching.
//
// Letters and the grants that answer offers go in order on one channel, and large payloads, in the
// order of their grants, on another. So a send that nobody receives holds up no other.
class MailLine {
 public:
  class Office {
   public:
    // Whether some receive may want a letter from this peer.
    virtual bool expects(int source) const = 0;
    virtual void deliver(const Letter& letter) = 0;
    virtual void complete(Transfer& transfer) = 0;

   protected:
    ~Office() = default;
  };

  MailLine(Roster& roster, int peer, Office& office);

  void send(Transfer& transfer) { unsent_.push_back(&transfer); }
  // For a receive that has been matched with an offer.
  void claim(Transfer& transfer, std::uint64_t offer);
  // For a send that has met no receive.
  void withdraw(Transfer& transfer);

  // Returns whether anything moved.
  bool advance();

  // A transfer that stands in a queue has made progress if the queue has moved since the last call.
  void note_progress();

 private:
  bool read_letters();
  bool write_letters();
  bool push_payloads();
  bool pull_payloads();
  bool complete_flushed(const Port& port, std::vector<Transfer*>& transfers);
  void check(bool holds) const;

  Roster& roster_;
  int peer_;
  Office& office_;
  Port letters_;
  Port payloads_;

  std::deque<Transfer*> unsent_;
  std::uint64_t offers_made_ = 0;
  std::map<std::uint64_t, Transfer*> offered_;
  std::deque<Transfer*> pushing_;
  std::vector<Transfer*> letters_leaving_;
  std::vector<Transfer*> payloads_leaving_;

  std::deque<std::uint64_t> unsent_grants_;
  std::deque<Transfer*> pulling_;
  bool letters_moved_ = false;
  bool payloads_moved_ = false;
  // The peer took back a buffer while it was being read; its reason is on the way.
  bool spoiled_ = false;
};

}  // namespace ringfold::detail
