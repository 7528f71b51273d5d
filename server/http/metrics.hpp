// What /metrics shows. No label ever holds a caller's text.
#pragma once

#include <memory>

#include "server/base/log.hpp"
#include "server/base/traffic.hpp"
#include "server/service/service.hpp"

namespace permuted {

// For the I/O thread.
class Metrics {
 public:
  Metrics();
  ~Metrics();
  Metrics(const Metrics&) = delete;
  Metrics& operator=(const Metrics&) = delete;

  // Gives a method its series before its first call, so that a rate does not miss that one.
  void expect(std::string_view method);
  void count(const CallRecord& call);

  // In Prometheus's text format.
  [[nodiscard]] std::string render(const Service::Figures& figures, const Traffic& traffic) const;

 private:
  struct Calls;
  std::unique_ptr<Calls> calls_;
};

}  // namespace permuted
