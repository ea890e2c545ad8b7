// Joins the simulated board's UART to a pseudo-terminal, bit by bit.
// Arguments: the terminal's descriptor, cycles for each bit, cycles that a reply takes to reach the host,
// and cycles of silence after which the board is certainly idle.
#include <poll.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <deque>

#include "Vtop.h"

// The board does not listen while it comes out of reset, and the host is very patient with a simulation.
const long START_UP = 1000;

int main(int, char **argv) {
  const int terminal = atoi(argv[1]);
  const double bit = atof(argv[2]);
  const long delay = atol(argv[3]), idle_after = atol(argv[4]) + delay;
  const pid_t parent = getppid();
  Vtop board;
  board.uart_rx = 1;

  std::deque<std::pair<long, unsigned char>> replies;
  double sending_since = -10 * bit, receiving_since = -1;
  unsigned sending = 0x3ff, received = 0;
  long last_activity = 0;
  int received_bits = 0, lights = -1;

  for (long cycle = 0;; cycle++) {
    if (cycle >= sending_since + 10 * bit) {
      sending_since += 10 * bit;
      sending = 0x3ff;
      const bool idle = cycle - last_activity > idle_after;
      pollfd readable{terminal, POLLIN, 0};
      unsigned char byte;
      while (poll(&readable, 1, idle ? 200 : 0) == 0 && idle && getppid() == parent) {}
      if (getppid() != parent) return 0;
      if (cycle > START_UP && (readable.revents & POLLIN) && read(terminal, &byte, 1) == 1) {
        sending = 0x200 | byte << 1;
        last_activity = cycle;
        printf("byte %ld\n", cycle);
      }
    }
    board.uart_rx = sending >> int((cycle - sending_since) / bit) & 1;
    board.oscillator = 0;
    board.eval();
    board.oscillator = 1;
    board.eval();

    if (receiving_since < 0 && !board.uart_tx) receiving_since = cycle, received_bits = 0;
    if (receiving_since >= 0 && cycle >= receiving_since + (received_bits + 0.5) * bit) {
      received = received >> 1 | board.uart_tx << 9;
      if (++received_bits == 10) {
        if (board.uart_tx) replies.emplace_back(cycle + delay, received >> 1);
        receiving_since = -1;
        last_activity = cycle;
      }
    }
    if (lights != (board.passed | board.failed << 1)) {
      lights = board.passed | board.failed << 1;
      printf("leds %d\n", lights);
    }
    if (!replies.empty() && replies.front().first <= cycle) {
      fflush(stdout);
      if (write(terminal, &replies.front().second, 1) < 0) return 1;
      replies.pop_front();
    }
  }
}
