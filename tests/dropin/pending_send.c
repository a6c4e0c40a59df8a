// Over TCP, a large message moves only while its sender is inside MPI. Without the drop-in's help
// each of these hangs.
#define _POSIX_C_SOURCE 200809L

#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "scenario.h"

// Neither is sent before the receiver has answered.
enum { kBytes = 16 << 20, kFewerBytes = 512 << 10 };

static void check_message(const char* message, int bytes, int letter) {
  for (int at = 0; at < bytes; at += 4095) CHECK(message[at] == letter);
}

// Rank 1 joins the collectives only once it has the message.
static void receive_first(char* message, int letter) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    memset(message, letter, kBytes);
    MPI_Isend(message, kBytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
  } else if (world_rank == 1) {
    MPI_Recv(message, kBytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_message(message, kBytes, letter);
  }
  use_every_collective(MPI_COMM_WORLD, 1);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// The sender makes only collectives until the message has come. It comes last, so never waits.
static void poll_with_collectives(char* message, int letter) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    memset(message, letter, kFewerBytes);
    MPI_Isend(message, kFewerBytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
  } else if (world_rank == 1) {
    MPI_Irecv(message, kFewerBytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
  }
  for (int has_come = 0; !has_come;) {
    if (world_rank == 0) nanosleep(&(struct timespec){0, 100000}, NULL);
    if (world_rank == 1) MPI_Test(&request, &has_come, MPI_STATUS_IGNORE);
    TAKEN(MPI_Allreduce, MPI_IN_PLACE, &has_come, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (world_rank == 1) check_message(message, kFewerBytes, letter);
}

void pending_send(void) {
  char* message = zeroed(kBytes);
  // The first meets set-up, and the second an ordinary wait.
  receive_first(message, 'a');
  receive_first(message, 'b');
  poll_with_collectives(message, 'c');
  free(message);
}
