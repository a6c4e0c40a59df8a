// What differs between the tests on the simulator and the same tests on a GPU.
#pragma once

namespace ringfold::test {

// Each test begins with it. False, after saying that the test is skipped, if there is no device.
bool open_device();

// The largest block that launch_job() can run.
unsigned most_threads();

}  // namespace ringfold::test
