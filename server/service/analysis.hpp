#pragma once

#include "jit/requests.hpp"
#include "server/base/async.hpp"

namespace permuted {

// Whether lowering and analysing it takes only microseconds, whatever it holds. Layouts, and the
// searches for overlap, can take far longer.
bool is_quick_to_analyse(const v1::Problem& problem);

// Runs `analyse` here if that is quick for the request, and otherwise on `threads`.
template <class Message, class Analyse>
Task<Analysis> analyse_somewhere(const Message& request, const Analyse& analyse,
                                 asio::thread_pool& threads) {
  if (request.has_problem() && is_quick_to_analyse(request.problem())) co_return analyse();
  co_return co_await offload(threads, analyse);
}

}  // namespace permuted
