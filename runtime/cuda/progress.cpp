#include "runtime/cuda/progress.hpp"

#include <vector>

#include "runtime/cuda/device.hpp"

namespace tensorc::runtime::cuda {
namespace {

/// With more than this, those whose work is done are dropped, as their streams may be gone.
constexpr std::size_t events_kept = 256;

bool has_happened(CUevent event) {
  const SetupScope setup;
  return driver().query_event(event) != CUDA_ERROR_NOT_READY;
}

/// It must belong to the stream's context, which may be a green one.
CUevent new_event_for(CUstream stream) {
  const Driver& api = driver();
  const SetupScope setup;
  CUcontext context = nullptr;
  CUevent event = nullptr;
  api.check(api.stream_context(stream, &context), "inspect the stream");
  api.check(api.push_context(context), "enter the stream's context");
  const CUresult result = api.create_event(&event, CU_EVENT_DISABLE_TIMING);
  api.pop_context(&context);
  api.check(result, "make an event");
  return event;
}

}  // namespace

void Progress::mark(CUstream stream, std::uint64_t queue) {
  if (!needs_marks(queue)) return;
  driver().check(driver().record_event(find_or_add(stream, queue).get(), stream), "record an event");
}

bool Progress::is_done(std::uint64_t queue) {
  const Event event = find(queue);
  return !event || has_happened(event.get());
}

void Progress::order_after(CUstream stream, std::uint64_t queue) {
  if (const Event event = find(queue); event && !has_happened(event.get())) {
    driver().check(driver().wait_on_stream(stream, event.get(), 0), "order two streams");
  }
}

bool Progress::can_wait() {
  CUstreamCaptureStatus status = CU_STREAM_CAPTURE_STATUS_NONE;
  return driver().is_capturing(CU_STREAM_LEGACY, &status) != CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
}

void Progress::wait_for_all() {
  const Driver& api = driver();
  const SetupScope setup;
  std::vector<Event> events;
  {
    const std::lock_guard lock(mutex_);
    for (const auto& [queue, event] : events_) events.push_back(event);
  }
  // After a fault nothing runs any more.
  for (const Event& event : events) api.synchronize_event(event.get());
  api.synchronize_stream(CU_STREAM_LEGACY);
}

Progress::Event Progress::find(std::uint64_t queue) {
  const std::lock_guard lock(mutex_);
  const auto found = events_.find(queue);
  return found != events_.end() ? found->second : nullptr;
}

Progress::Event Progress::find_or_add(CUstream stream, std::uint64_t queue) {
  const std::lock_guard lock(mutex_);
  if (const auto found = events_.find(queue); found != events_.end()) return found->second;
  if (events_.size() >= events_kept) {
    // One that another thread holds may be about to be recorded.
    std::erase_if(events_,
                  [](const auto& entry) { return entry.second.use_count() == 1 && has_happened(entry.second.get()); });
  }
  return events_.emplace(queue, Event(new_event_for(stream), driver().destroy_event)).first->second;
}

}  // namespace tensorc::runtime::cuda
