#include "ferry/mpi/detail/exchange.h"

#include "ferry/backends/cuda/context.h"

namespace ferry::mpi::detail {
namespace {

/// An exchange up to this size keeps its `HostRound`. It is below `kChunkBytes`, so such an
/// exchange has only one round.
constexpr std::uint64_t kMostBytesKept = std::uint64_t{1} << 20;

using Buffers = Link::Buffers;

/// Opens an access to each parcel's buffer. Returns the addresses to send from and to receive into.
template <class Round>
std::pair<Buffers, Buffers> open(const Round& round, Guards& guards) {
  std::pair<Buffers, Buffers> all;
  for (const auto& parcel : round.sends)
    all.first.push_back({parcel.peer, guards.read(parcel.buffer), parcel.buffer.size_bytes()});
  for (const auto& parcel : round.receives) {
    all.second.push_back(
        {parcel.peer, guards.write_only(parcel.buffer), parcel.buffer.size_bytes()});
  }
  return all;
}

auto exchanging(const std::pair<Buffers, Buffers>& buffers) {
  return [buffers](Link& link, const Step& step) {
    link.exchange(step, buffers.first, buffers.second);
  };
}

}  // namespace

void copy_where_it_fits(const Stream& stream, const Stream& fallback, const AnyView& to,
                        const AnyView& from) {
  try {
    to.copy_from(stream, from);
  } catch (const Error& error) {
    if (error.code() != ErrorCode::kOutOfMemory || stream.device().is_host()) throw;
    to.copy_from(fallback, from);
  }
}

Exchange::Exchange(std::shared_ptr<const Plan> plan, DType dtype)
    : plan_(std::move(plan)), dtype_(dtype) {
  for (const Plan::Round& round : plan_->rounds) {
    for (const Plan::Message& each : round.sends) traffic_.bytes_sent += each.size * dtype.size;
    for (const Plan::Message& each : round.receives)
      traffic_.bytes_received += each.size * dtype.size;
  }
  if (plan_->rounds.empty()) return;
  traffic_.messages_sent = plan_->rounds.front().sends.size();
  traffic_.messages_received = plan_->rounds.front().receives.size();
}

void Exchange::run(Call& call, PatchList patches, bool has_direct_cuda) {
  if (plan_->rounds.empty()) return;
  call.count(traffic_);
  const Device device = call.stream().device();
  if (device.is_host() && call.blocks()) return run_here(call, patches);

  const bool is_direct = has_direct_cuda && device.hardware().backend == "cuda";
  if (is_direct) call.block();
  Staging out, in;
  for (std::size_t i = 0; i < plan_->rounds.size(); ++i) {
    const Round round = bind(i, patches, is_direct || device.is_host(), out, in);
    is_direct ? run_direct(call, round) : run_through_host(call, round);
  }
}

void Exchange::run_here(Call& call, PatchList patches) {
  if (!kept_ && traffic_.bytes_sent + traffic_.bytes_received <= kMostBytesKept)
    kept_.emplace(plan_->rounds.front(), patches, dtype_);
  if (kept_) return kept_->run(call);
  for (const Plan::Round& round : plan_->rounds) HostRound(round, patches, dtype_).run(call);
}

Exchange::Round Exchange::bind(std::size_t round, PatchList patches, bool in_place, Staging& out,
                               Staging& in) const {
  return {bind(plan_->rounds[round].sends, patches, in_place, out[round % 2]),
          bind(plan_->rounds[round].receives, patches, in_place, in[round % 2])};
}

std::vector<Exchange::Parcel> Exchange::bind(std::span<const Plan::Message> messages,
                                             PatchList patches, bool in_place,
                                             ferry::AnyTensor& staging) const {
  std::vector<Parcel> parcels;
  std::int64_t staged = 0;
  for (const Plan::Message& message : messages) {
    Parcel& parcel = parcels.emplace_back(Parcel{message.peer});
    for (const Plan::Packing& packing : message.packings)
      parcel.packings.push_back({view_of(patches, packing.place)});
    if (in_place && parcel.packings.size() == 1 && parcel.packings.front().in_patch.is_dense()) {
      parcel.buffer = std::exchange(parcel.packings, {}).front().in_patch;
    } else {
      staged += message.size;
    }
  }
  if (std::cmp_less(staging.size(), staged)) staging = {dtype_, {staged}, "messages"};
  std::int64_t start = 0;
  for (std::size_t i = 0; i < messages.size(); ++i) {
    Parcel& parcel = parcels[i];
    if (parcel.packings.empty()) continue;
    parcel.buffer = staging.slice(start, start + messages[i].size);
    start += messages[i].size;
    for (std::size_t j = 0; j < parcel.packings.size(); ++j) {
      const Plan::Packing& packing = messages[i].packings[j];
      const AnyView tile =
          parcel.buffer.slice(packing.offset, packing.offset + packing.shape.size());
      parcel.packings[j].in_buffer = select(tile.reshaped(packing.shape), packing.elements);
    }
  }
  return parcels;
}

void Exchange::pack(const Stream& stream, const Round& round) {
  for (const Parcel& parcel : round.sends) {
    for (const auto& [in_patch, in_buffer] : parcel.packings) in_buffer.copy_from(stream, in_patch);
  }
}

// These are ordinary copies and accesses. So the core pins the buffers, orders each copy after the
// work that wrote its source, and delays only the kernels that read the arriving elements.
void Exchange::run_through_host(Call& call, const Round& round) {
  const Stream& carrier = call.carrier();
  pack(carrier, round);
  {
    Guards guards(carrier);
    call.run(guards, exchanging(open(round, guards)));
  }
  if (round.receives.empty()) return;
  const Stream upload = call.upload_stream();
  for (const Parcel& parcel : round.receives) {
    for (const auto& [in_patch, in_buffer] : parcel.packings)
      copy_where_it_fits(upload, carrier, in_patch, in_buffer);
  }
}

// Given device addresses, MPI calls the CUDA driver itself. If a CUDA stream were waiting for the
// message, as in `run_through_host`, those driver calls could wait for that stream and deadlock. So
// the calling thread waits for the message instead.
void Exchange::run_direct(Call& call, const Round& round) {
  const Stream stream = call.upload_stream();
  pack(stream, round);
  {
    Guards guards(stream);
    const auto work = exchanging(open(round, guards));
    stream.synchronize();
    const cuda::ContextGuard current{cuda::Context(stream.device())};
    call.run_now(guards, work);
  }
  for (const Parcel& parcel : round.receives) {
    for (const auto& [in_patch, in_buffer] : parcel.packings) in_patch.copy_from(stream, in_buffer);
  }
}

}  // namespace ferry::mpi::detail
