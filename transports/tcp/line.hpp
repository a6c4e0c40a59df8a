// The sockets between this rank and one peer, made on first use.
//
// Whoever dials says its Password and writes on without waiting for an answer, so a rank can send
// and exit before its peer has accepted. If both have dialled, each writes on the socket that it
// dialled and reads from the other. So a rank says its Password on exactly one socket, and that is
// where its peer reads.
#pragma once

#include <cstdint>
#include <string>

#include "base/descriptor.hpp"
#include "transports/tcp/switchboard.hpp"

namespace ringfold::detail::tcp {

class Line {
 public:
  class Owner {
   public:
    virtual void read_from(int socket) = 0;
    virtual void write_to(int socket) = 0;
    // There will be nothing more to read. The text follows "rank N". A silent peer may be alive.
    virtual void on_failure(std::string how, bool silent) = 0;

   protected:
    ~Owner() = default;
  };

  // The epoll instance reports its sockets with `tag`.
  Line(const transport::Peer& peer, Switchboard& switchboard, const Descriptor& epoll, void* tag,
       Owner& owner);
  Line(const Line&) = delete;
  Line& operator=(const Line&) = delete;
  ~Line() { close(); }

  // Neither end is known to have dialled.
  bool unused() const { return stage_ == Stage::unused; }
  // This end has dialled, and has not yet heard the peer's Password.
  bool dialling() const { return stage_ == Stage::connecting || stage_ == Stage::greeted; }
  bool established() const { return stage_ == Stage::established; }

  // While unused().
  void dial();
  // While dialling(), after an event.
  void go_on_dialling();
  void take_call(Descriptor socket, const Password& reply);

  // In each round of the switchboard's PulseWatch.
  void check_pulse();

  const std::string& peers_listener() const { return address_.listener; }

  // Whether epoll reports room for writing. It has no effect until there is a socket to write to.
  void want_room(bool wanted);

  void close() noexcept;

 private:
  enum class Stage : std::uint8_t { unused, connecting, greeted, established, closed };

  // A socket, and the events for which it is registered.
  struct Watched {
    Descriptor socket;
    std::uint32_t events = 0;
    Pulse pulse;
  };

  void give_up(int error);
  void give_up(std::string_view why, bool silent);
  void establish(const Watched& from);
  void update_watches();
  void watch(Watched& watched, std::uint32_t events);

  int peer_;
  Address address_;
  Switchboard& switchboard_;
  const Descriptor& epoll_;
  void* tag_;
  Owner& owner_;

  Stage stage_ = Stage::unused;
  Watched dialled_;
  Watched accepted_;
  Password call_;
  IncomingPassword reply_;
  bool wants_room_ = false;
};

}  // namespace ringfold::detail::tcp
