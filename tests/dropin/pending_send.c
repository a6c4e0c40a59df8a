// Over TCP, a large message moves only while its sender is inside MPI. Without the drop-in's help
// each of these hangs.
#include <stdlib.h>
#include <string.h>

#include "scenario.h"

enum { kBytes = 16 << 20 };

static void check_message(char* message, int letter) {
  for (int at = 0; at < kBytes; at += 4095) CHECK(message[at] == letter);
}

// Rank 1 joins the collectives only once it has the message.
static void receive_first(char* message, int letter) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    memset(message, letter, kBytes);
    MPI_Isend(message, kBytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
  } else if (world_rank == 1) {
    MPI_Recv(message, kBytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    check_message(message, letter);
  }
  use_every_collective(MPI_COMM_WORLD, 1);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

// The sender makes only collectives, none of which waits for long, until the message has come.
static void poll_with_collectives(char* message, int letter) {
  MPI_Request request = MPI_REQUEST_NULL;
  if (world_rank == 0) {
    memset(message, letter, kBytes);
    MPI_Isend(message, kBytes, MPI_CHAR, 1, 0, MPI_COMM_WORLD, &request);
  } else if (world_rank == 1) {
    MPI_Irecv(message, kBytes, MPI_CHAR, 0, 0, MPI_COMM_WORLD, &request);
  }
  for (int has_come = 0; !has_come;) {
    if (world_rank == 1) MPI_Test(&request, &has_come, MPI_STATUS_IGNORE);
    TAKEN(MPI_Allreduce, MPI_IN_PLACE, &has_come, 1, MPI_INT, MPI_MAX, MPI_COMM_WORLD);
  }
  MPI_Wait(&request, MPI_STATUS_IGNORE);
  if (world_rank == 1) check_message(message, letter);
}

void pending_send(void) {
  char* message = zeroed(kBytes);
  // The first meets set-up, and the second an ordinary wait.
  receive_first(message, 'a');
  receive_first(message, 'b');
  poll_with_collectives(message, 'c');
  free(message);
}
