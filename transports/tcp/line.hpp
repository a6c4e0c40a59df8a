// The sockets between this rank and one peer, made on first use.
//
// Whoever dials says Hello and writes on without waiting for an answer, so a rank can send and exit
// before its peer has accepted. If both have dialled, each writes on the socket that it dialled and
// reads from the other. So a rank says Hello on exactly one socket, and that is where its peer
// reads.
#pragma once

#include <cstdint>
#include <string>

#include "base/descriptor.hpp"
#include "transports/tcp/greeting.hpp"
#include "transports/tcp/switchboard.hpp"

namespace ringfold::detail::tcp {

class Line {
 public:
  class Owner {
   public:
    virtual void read_from(int socket) = 0;
    virtual void write_to(int socket) = 0;
    // There will never be anything to read. The text follows "rank N".
    virtual void on_failure(std::string how) = 0;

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
  // This end has dialled, and has not yet heard the peer's Hello.
  bool dialling() const { return stage_ == Stage::connecting || stage_ == Stage::greeted; }
  bool established() const { return stage_ == Stage::established; }

  // While unused().
  void dial();
  // While dialling(), after an event.
  void go_on_dialling();
  void take_call(Descriptor socket);

  // Whether epoll reports room for writing. It has no effect until there is a socket to write to.
  void want_room(bool wanted);

  void close() noexcept;

 private:
  enum class Stage : std::uint8_t { unused, connecting, greeted, established, closed };

  // A socket, and the events for which it is registered.
  struct Watched {
    Descriptor socket;
    std::uint32_t events = 0;
  };

  bool say_hello(const Descriptor& socket) const;
  void give_up(std::string_view why);
  void establish(const Watched& from);
  void update_watches();
  void watch(Watched& watched, std::uint32_t events);

  int peer_;
  std::string address_;
  Switchboard& switchboard_;
  const Descriptor& epoll_;
  void* tag_;
  Owner& owner_;

  Stage stage_ = Stage::unused;
  Watched dialled_;
  Watched accepted_;
  Greeting answer_;
  bool wants_room_ = false;
};

}  // namespace ringfold::detail::tcp
