#include "tests/support/daemon.hpp"

#include "proto/wire/problem.hpp"

namespace permuted::test {

const std::string kAnyPort = "127.0.0.1:0";

std::string permuted_program() { return program_directory() + "/permuted"; }

Daemon::Daemon(Environment environment, const std::vector<std::string>& flags)
    : command_{permuted_program(),      "serve",    "--listen",
               "unix:" + socket_path(), "--listen", kAnyPort},
      environment_(std::move(environment)) {
  command_.insert(command_.end(), flags.begin(), flags.end());
  environment_.try_emplace("PERMUTED_CACHE_DIR", directory_ / "cache");
  environment_.try_emplace("PERMUTED_TOKEN", kToken);
  restart();
}

void Daemon::restart() {
  process_.emplace(command_, environment_);
  const bool is_up = eventually([&] {
    const std::string log = process_->errors_so_far();
    const std::size_t start = log.find("http://");
    const std::size_t end = log.find('"', start);
    if (end != std::string::npos) tcp_address_ = log.substr(start, end - start);
    return end != std::string::npos;
  });
  if (!is_up) throw std::runtime_error("the daemon did not start: " + process_->errors_so_far());
}

void Daemon::restart_in_place() {
  std::ranges::replace(command_, kAnyPort, tcp_address_);
  restart();
}

pid_t Daemon::worker(std::string_view role) const {
  const v1::GetStatusResponse status = channel().get_status();
  const auto found =
      std::ranges::find(status.workers(), role, &v1::GetStatusResponse::Worker::role);
  return found == status.workers().end() ? 0 : found->pid();
}

Finished run_example(const std::string& name, const Daemon& daemon, Environment environment) {
  environment["PERMUTED_SERVER"] = daemon.unix_options().server;
  return run({"/usr/bin/env", "--chdir", program_directory() + "/examples", "../example_" + name},
             environment);
}

std::string raw_kernel_request(const Permutation& permutation) {
  const std::string body = kernel_request(permutation).SerializeAsString();
  return "POST " + std::string(kServicePath) +
         "GetKernel HTTP/1.1\r\nContent-Type: application/proto\r\nContent-Length: " +
         std::to_string(body.size()) + "\r\n\r\n" + body;
}

v1::GetKernelRequest kernel_request(const Permutation& permutation, const std::string& arch) {
  v1::GetKernelRequest request;
  *request.mutable_problem() = to_wire(permutation);
  request.set_arch(arch);
  return request;
}

}  // namespace permuted::test
