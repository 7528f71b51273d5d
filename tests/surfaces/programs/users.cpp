// A user's C++ program. It fills structs by position too, as users may.
namespace permuted {
struct Permutation;  // As a header of the user's own may declare it.
}

#include <cstdio>
#include <permuted/permuted.hpp>

template <class Call>
void report(Call call) {
  try {
    call();
  } catch (const permuted::Error& error) {
    std::puts(error.code() == permuted::Code::kInvalidArgument ? "refused" : error.what());
  }
}

int main() {
  const float matrix[2][3] = {{1, 2, 3}, {4, 5, 6}};
  const float scales[3] = {1, 10, 100};
  double result[3][2] = {};
  permuted::Permutation permutation{"float32", {2, 3}, {1, 0}};
  permutation.destination_dtype = "float64";
  permutation.scale = {std::nullopt, "float32", {3}};
  permuted::permute_on_host(permutation, {result, matrix, scales});
  for (const auto& row : result) std::printf("%g %g\n", row[0], row[1]);

  const std::vector<std::int64_t> shape = permuted::result_shape(permutation);
  std::printf("%d %d %s\n", static_cast<int>(shape[0]), static_cast<int>(shape[1]),
              permuted::may_overlap(permutation, {result, result, scales}) ? "overlaps" : "apart");

  const permuted::Client client({"unix:nowhere.sock"});
  const permuted::Permutation wrong{"float32", {2, 3}, {1, 1}};
  report([&] { client.launch(wrong, result, matrix); });
  report([&] { client.kernel(wrong).launch(result, matrix); });
  report([&] { client.prepare(wrong); });
  report([&] { std::puts(client.explain(wrong, "sm_90").text.c_str()); });
}
