// Over UCX's TCP, MPICH 4.0 hangs in MPI_Finalize if one rank closes its connections while another
// is still polling, with or without the drop-in: https://github.com/pmodels/mpich/pull/6596.
// So after their last MPI call the ranks meet by other means, at a file that each adds a byte to.
#define _POSIX_C_SOURCE 200809L

#include <fcntl.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

// The Fortran program has it too, so it stands alone.
void finalize_together(void);

static int meet(MPI_Comm comm, int key, void* folder, void* state) {
  (void)comm, (void)key, (void)state;
  char path[4096];
  snprintf(path, sizeof path, "%s/arrivals", (const char*)folder);
  const int file = open(path, O_WRONLY | O_CREAT | O_APPEND, 0600);
  if (file < 0 || write(file, "+", 1) != 1) abort();
  int world_size = 0;
  MPI_Comm_size(MPI_COMM_WORLD, &world_size);
  while (lseek(file, 0, SEEK_END) < world_size) nanosleep(&(struct timespec){0, 1000000}, NULL);
  close(file);
  return MPI_SUCCESS;
}

void finalize_together(void) {
  char* folder = getenv("TEST_FOLDER");
  if (folder == NULL) return;
  // MPICH deletes these attributes after MPI_COMM_SELF's, from which ringfold polls MPI.
  int key = 0;
  MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, meet, &key, NULL);
  MPI_Comm_set_attr(MPI_COMM_WORLD, key, folder);
}
