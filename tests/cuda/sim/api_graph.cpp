// The runtime's functions for stream capture, graphs and user objects.
#include <algorithm>
#include <utility>

#include "process.hpp"
#include "sanitizers.hpp"

using namespace ringfold::test::sim;

namespace {

unsigned long long last_capture_id = 0;
// Published by whoever may drop a reference to a user object, and observed by its destructor.
std::uint64_t user_object_token = 0;

bool all_lead_to(const Graph& graph, NodeSet ancestors) {
  for (std::size_t node = graph.nodes.size(); node-- > 0;) {
    if (!ancestors.contains(node)) return false;
    ancestors.insert(graph.nodes[node].after.begin(), graph.nodes[node].after.end());
  }
  return true;
}

cudaStreamCaptureStatus capture_status(const Runtime& runtime, const Stream& stream) {
  require(!stream.legacy || runtime.blocking_capture(stream.device) == nullptr,
          cudaErrorStreamCaptureImplicit);
  if (!stream.capture) return cudaStreamCaptureStatusNone;
  return stream.capture->invalidated ? cudaStreamCaptureStatusInvalidated
                                     : cudaStreamCaptureStatusActive;
}

// A node's handle is its graph's handle and its index.
constexpr int kNodeBits = 24;

void instantiate(Runtime& runtime, cudaGraphExec_t* executable, cudaGraph_t graph) {
  require(executable != nullptr);
  *executable = runtime.graph_execs.add(GraphExec{*runtime.graphs.at(graph)});
}

OperationPtr submit_node(Runtime& runtime, const Graph::Node& node, Operations after) {
  if (node.work.type == cudaGraphNodeTypeWaitEvent && node.event->recorded) {
    after.push_back(node.event->recorded);
  }
  OperationPtr operation = runtime.scheduler().submit(node.work, std::move(after));
  if (node.work.type == cudaGraphNodeTypeEventRecord) {
    node.event->recorded = operation;
    node.event->capture = nullptr;
  }
  return operation;
}

void drop_references(Runtime& runtime, cudaUserObject_t handle, unsigned count) {
  const auto object = runtime.user_objects.at(handle);
  require(count > 0 && count <= object->count);
  publish(&user_object_token);
  object->count -= count;
  if (object->count == 0) object->held = nullptr;
}

}  // namespace

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return runtime_call(__func__, [&](Runtime&) { std::swap(out(mode), caller().capture_mode); });
}

cudaError_t cudaStreamBeginCapture(cudaStream_t handle, cudaStreamCaptureMode mode) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto stream = runtime.stream(handle);
    require(!stream->legacy, cudaErrorStreamCaptureUnsupported);
    require(!stream->capture, cudaErrorIllegalState);
    stream->capture = std::make_shared<Capture>(Capture{.id = ++last_capture_id,
                                                        .mode = mode,
                                                        .thread = std::this_thread::get_id(),
                                                        .origin = stream->id,
                                                        .graph = runtime.graphs.add(Graph{})});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t handle, cudaGraph_t* graph) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto stream = runtime.stream(handle);
    const std::shared_ptr<Capture> capture = stream->capture;
    out(graph) = nullptr;
    require(capture != nullptr, cudaErrorIllegalState);
    if (capture->origin != stream->id) capture->invalidate(cudaErrorStreamCaptureUnmatched);
    require(capture->mode == cudaStreamCaptureModeRelaxed ||
                capture->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread);
    const bool joined = all_lead_to(*runtime.graphs.at(capture->graph), stream->captured_frontier);
    runtime.end_capture(*capture);
    if (capture->invalidated || !joined) runtime.graphs.remove(capture->graph);
    require(!capture->invalidated, cudaErrorStreamCaptureInvalidated);
    require(joined, cudaErrorStreamCaptureUnjoined);
    *graph = capture->graph;
  });
}

cudaError_t cudaStreamIsCapturing(cudaStream_t stream, cudaStreamCaptureStatus* status) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    out(status) = capture_status(runtime, *runtime.stream(stream));
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t handle, cudaStreamCaptureStatus* status,
                                     unsigned long long* id, cudaGraph_t* graph,
                                     const cudaGraphNode_t** dependencies,
#if CUDART_VERSION >= 13000
                                     const cudaGraphEdgeData**,
#endif
                                     std::size_t* dependency_count) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    if (dependencies != nullptr || dependency_count != nullptr) {
      die("the dependencies of a capture are not simulated");
    }
    const auto stream = runtime.stream(handle);
    out(status) = capture_status(runtime, *stream);
    if (*status != cudaStreamCaptureStatusActive) return;
    if (id != nullptr) *id = stream->capture->id;
    if (graph != nullptr) *graph = stream->capture->graph;
  });
}

cudaError_t cudaGraphGetNodes(cudaGraph_t graph, cudaGraphNode_t* nodes, std::size_t* count) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const std::size_t present = runtime.graphs.at(graph)->nodes.size();
    const std::size_t room = nodes != nullptr ? out(count) : 0;
    const std::uintptr_t first = reinterpret_cast<std::uintptr_t>(graph) << kNodeBits;
    for (std::size_t i = 0; i < room; ++i) {
      nodes[i] = i < present ? reinterpret_cast<cudaGraphNode_t>(first + i) : nullptr;
    }
    out(count) = nodes != nullptr ? std::min(room, present) : present;
  });
}

cudaError_t cudaGraphNodeGetType(cudaGraphNode_t node, cudaGraphNodeType* type) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto bits = reinterpret_cast<std::uintptr_t>(node);
    const auto graph = runtime.graphs.at(reinterpret_cast<cudaGraph_t>(bits >> kNodeBits));
    out(type) = graph->nodes.at(bits % (1 << kNodeBits)).work.type;
  });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    publish(&user_object_token);
    runtime.graphs.remove(graph);
  });
}

cudaError_t cudaGraphInstantiate(cudaGraphExec_t* executable, cudaGraph_t graph,
                                 unsigned long long) {
  return runtime_call(__func__, [&](Runtime& runtime) { instantiate(runtime, executable, graph); });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long) {
  return runtime_call(__func__, [&](Runtime& runtime) { instantiate(runtime, executable, graph); });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    publish(&user_object_token);
    runtime.graph_execs.remove(executable);
  });
}

cudaError_t cudaGraphUpload(cudaGraphExec_t executable, cudaStream_t stream) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    runtime.graph_execs.at(executable);
    runtime.stream(stream);
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable_handle, cudaStream_t stream_handle) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto executable = runtime.graph_execs.at(executable_handle);
    const auto stream = runtime.stream(stream_handle);
    if (stream->capture) stream->capture->invalidate(cudaErrorStreamCaptureUnsupported);
    if (executable->last_launch) stream->frontier.push_back(executable->last_launch);
    const OperationPtr start = runtime.enqueue(*stream, {});
    Operations operations;
    for (const Graph::Node& node : executable->graph.nodes) {
      Operations after = {start};
      for (const std::size_t earlier : node.after) after.push_back(operations[earlier]);
      operations.push_back(submit_node(runtime, node, std::move(after)));
    }
    operations.push_back(start);
    Work end{.device = stream->device,
             .action = [] { publish(&user_object_token); },
             .keeps_alive = executable->graph.user_objects};
    executable->last_launch = runtime.scheduler().submit(std::move(end), std::move(operations));
    stream->frontier = {executable->last_launch};
    count(&Counters::graph_launches);
  });
}

cudaError_t cudaUserObjectCreate(cudaUserObject_t* handle, void* pointer, cudaHostFn_t destroy,
                                 unsigned count, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    require(handle != nullptr && destroy != nullptr && count > 0);
    require(flags == cudaUserObjectNoDestructorSync);
    const auto object = std::make_shared<UserObject>();
    *handle = runtime.user_objects.add(object);
    const auto queue_destructor = [&runtime, destroy](void* argument) {
      runtime.scheduler().submit_unawaited([=] {
        observe(&user_object_token);
        destroy(argument);
      });
    };
    object->held = std::shared_ptr<void>(pointer, queue_destructor);
    object->reference = object->held;
    object->count = count;
  });
}

cudaError_t cudaUserObjectRelease(cudaUserObject_t object, unsigned count) {
  return runtime_call(__func__, [&](Runtime& runtime) { drop_references(runtime, object, count); });
}

cudaError_t cudaGraphRetainUserObject(cudaGraph_t graph_handle, cudaUserObject_t object_handle,
                                      unsigned count, unsigned flags) {
  return runtime_call(__func__, [&](Runtime& runtime) {
    const auto graph = runtime.graphs.at(graph_handle);
    const auto object = runtime.user_objects.at(object_handle);
    require(count > 0 && flags <= cudaGraphUserObjectMove && !object->reference.expired());
    std::shared_ptr<void> reference = object->reference.lock();
    if (flags == cudaGraphUserObjectMove) drop_references(runtime, object_handle, count);
    graph->user_objects.push_back(std::move(reference));
  });
}
