/* Sets the environment of a test program before it starts, however it is run. */

#include <stdlib.h>

__attribute__((constructor)) static void set_environment(void) {
  setenv("RINGFOLD_IFNAME", "lo", 1);
  /* Only a hang lasts this long. */
  setenv("RINGFOLD_TIMEOUT", "60", 0);
  /* Ranks on one device wait for each other, so their streams must not share a hardware queue. */
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "32", 0);
#ifdef MODULE_PATH
  setenv("RINGFOLD_MODULE_PATH", MODULE_PATH, 1);
#endif
}
