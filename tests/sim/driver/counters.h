// The driver's private record of each stream's launches, in the shape that it has on driver 580. It shares no
// code with cudatrace's own description, which it tests. CUDASIM_COUNTERS makes it go wrong.
#pragma once

#include "queue.h"

namespace sim {

void open_counters(Context& context);
// Unmaps the counters, as the real driver does.
void close_counters(Context& context);

// Gives the stream its private object and its ring of slots.
void add_record(Stream& stream);
void make_default(Stream& stream);
// Makes the stream the one that the calling thread's specific value leads to.
void make_per_thread(Stream& stream);

// Submits a kernel, which takes the stream's next slot and sets its counter as it starts and finishes.
// A dependent one shows as started once the kernel before it has faulted, though it never runs beside it.
void submit_launch(Stream& stream, Work kernel, bool dependent);
// The stream's last work is no launch.
void note_other_work(Stream& stream);

}  // namespace sim
