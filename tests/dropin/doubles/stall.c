// Holds a rank in the first call of ringfold's start-up.
#include <unistd.h>

int MPI_Ibarrier(void) {
  for (;;) pause();
}
