// Plays steps of transfers on a SimGrid fat tree, for benchmarks/simulator_peers.py.
// Usage: driver PLATFORM.xml barrier|rank STEPS < lines of "src dst bytes"
// Prints the simulated time and, under barriers, the last step's finish times.
#include <simgrid/s4u.hpp>

#include <cstdio>
#include <string>
#include <vector>

namespace s4u = simgrid::s4u;

struct Transfer {
  int src, dst;
  unsigned long bytes;
  double finish;
};

static std::vector<Transfer> transfers;
static std::vector<s4u::Host*> hosts;

// One actor starts every flow, which spares SimGrid the context switches.
static void run_with_barriers(int steps) {
  std::vector<s4u::CommPtr> comms(transfers.size());
  for (int step = 0; step < steps; step++) {
    for (size_t i = 0; i < transfers.size(); i++)
      comms[i] = s4u::Comm::sendto_async(hosts[transfers[i].src], hosts[transfers[i].dst], transfers[i].bytes);
    for (auto& comm : comms) comm->wait();
  }
  for (size_t i = 0; i < transfers.size(); i++) transfers[i].finish = comms[i]->get_finish_time();
}

static void run_rank(int rank, int steps) {
  std::vector<std::pair<const Transfer*, s4u::Mailbox*>> mine;
  for (size_t i = 0; i < transfers.size(); i++)
    if (transfers[i].src == rank || transfers[i].dst == rank)
      mine.emplace_back(&transfers[i], s4u::Mailbox::by_name(std::to_string(i)));
  int* received;
  std::vector<s4u::CommPtr> comms;
  for (int step = 0; step < steps; step++) {
    for (auto [transfer, box] : mine)
      comms.push_back(transfer->src == rank ? box->put_async(&rank, transfer->bytes) : box->get_async(&received));
    for (auto& comm : comms) comm->wait();
    comms.clear();
  }
}

int main(int argc, char** argv) {
  s4u::Engine engine(&argc, argv);
  engine.load_platform(argv[1]);
  const bool barriers = std::string(argv[2]) == "barrier";
  const int steps = std::stoi(argv[3]);
  for (size_t i = 0; i < engine.get_host_count(); i++) hosts.push_back(engine.host_by_name(std::to_string(i)));
  for (Transfer t{}; std::scanf("%d %d %lu", &t.src, &t.dst, &t.bytes) == 3;) transfers.push_back(t);
  if (barriers)
    s4u::Actor::create("all", hosts[0], run_with_barriers, steps);
  else
    for (size_t rank = 0; rank < hosts.size(); rank++) s4u::Actor::create("rank", hosts[rank], run_rank, rank, steps);
  engine.run();
  std::printf("%.12g\n", s4u::Engine::get_clock());
  if (barriers)
    for (auto& transfer : transfers) std::printf("%.12g\n", transfer.finish);
}
