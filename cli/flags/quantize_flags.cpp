#include "cli/flags/quantize_flags.hpp"

#include <CLI/CLI.hpp>

namespace permuted {

void add_quantize_flags(CLI::App& command, QuantizeOptions& options) {
  Quantization& quantization = options.quantization;
  command.add_option("input", options.values, "The .npy file to read, or - for standard input")
      ->required();
  command.add_option("output", options.parts, "The folder to write")->required();
  command
      .add_option("--recipe", quantization.recipe,
                  "fp8_1x128, fp8_128x128, fp8_row, fp8_tensor, mxfp8, mxfp4 or nvfp4")
      ->required();
  command.add_option("--dtype", quantization.dtype,
                     "What the file's elements are, where NumPy has no name for it");
  command.add_flag("--columns", quantization.columns, "Also write data_t and scales_t");
  command.add_flag("!--no-rows", quantization.rows, "Leave out data and scales");
  command.add_option("--element-dtype", quantization.element_dtype, "e4m3 (the default) or e5m2");
  command.add_option("--scale-layout", quantization.scale_layout,
                     "plain (the default), column_major, column_major_padded, transposed_padded, "
                     "packed_int32 or blocked_scales");
  command.add_flag("--power-of-two", quantization.power_of_two,
                   "Round float32 scales up to powers of two");
  command.add_option("--rounding", quantization.rounding,
                     "Of the scales of mxfp8 and mxfp4: up (the default) or ocp");
  command.add_option("--scale", quantization.scale.value, "For fp8_tensor: the scale to use");
  command.add_option("--maximum", quantization.maximum.value,
                     "For nvfp4: the largest magnitude to assume");
  command.add_option("--device", options.device, "auto, cpu or cuda:N");
}

void add_dequantize_flags(CLI::App& command, QuantizeOptions& options) {
  command.add_option("input", options.parts, "A folder that quantize wrote")->required();
  command.add_option("output", options.values, "The .npy file to write, or - for standard output")
      ->required();
  command.add_option("--to", options.quantization.dtype,
                     "float32, bfloat16 or float16 (default what was quantised)");
  command.add_option("--device", options.device, "auto, cpu or cuda:N");
}

}  // namespace permuted
