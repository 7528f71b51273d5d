"""Public models with random weights, each as a function that runs one step."""

from collections.abc import Callable
from typing import Any

import torch

Step = Callable[[], Any]
Wrap = Callable[[Any], Any]  # Such as torch.compile.


def inference(model: Any, x: Any, wrap: Wrap) -> Step:
    """In bfloat16."""
    model = wrap(model.to(torch.bfloat16).eval())
    x = x.to(torch.bfloat16) if x.is_floating_point() else x
    return torch.no_grad()(lambda: first_tensor(model(x)))


def training(model: Any, x: Any, wrap: Wrap) -> Step:
    """A forward and a backward pass under autocast."""
    forward = wrap(model.train())

    def step() -> Any:
        model.zero_grad()
        with torch.autocast("cuda", torch.bfloat16):
            result = first_tensor(forward(x))
        result.float().square().mean().backward()
        return result

    return step


def first_tensor(output: Any) -> Any:
    return output if isinstance(output, torch.Tensor) else output[0]


def timm_model(name: str) -> Any:
    import timm

    return timm.create_model(name)


def torchvision_model(name: str) -> Any:
    import torchvision

    return torchvision.models.get_model(name)


def transformer(model: str, config: str, **settings: Any) -> Any:
    import transformers

    return getattr(transformers, model)(getattr(transformers, config)(**settings))


class Called(torch.nn.Module):
    """For a model that takes more than one tensor, or is run by another method."""

    def __init__(self, model: Any, call: Callable[[Any, Any], Any]) -> None:
        super().__init__()
        self.model, self.call = model, call

    def forward(self, x: Any) -> Any:
        return self.call(self.model, x)


def flux() -> Any:
    import diffusers

    text, pooled = (torch.randn(1, *shape, dtype=torch.bfloat16) for shape in ([512, 4096], [768]))
    time, image_ids, text_ids = torch.ones(1), torch.zeros(4096, 3), torch.zeros(512, 3)
    return Called(
        diffusers.FluxTransformer2DModel(num_layers=2, num_single_layers=4),
        lambda model, x: model(x, text, pooled, time, image_ids, text_ids),
    )


def vae_decoder() -> Any:
    import diffusers

    model = diffusers.AutoencoderKL(
        down_block_types=("DownEncoderBlock2D",) * 4,
        up_block_types=("UpDecoderBlock2D",) * 4,
        block_out_channels=(128, 256, 512, 512),
        layers_per_block=2,
    )
    return Called(model, lambda model, x: model.decode(x))


def images(count: int, side: int = 224) -> Any:
    return torch.randn(count, 3, side, side)


def tokens(count: int, length: int) -> Any:
    return torch.randint(0, 2048, (count, length))


LLAMA = {"hidden_size": 4096, "intermediate_size": 14336, "num_key_value_heads": 8}
LLAMA |= {"num_hidden_layers": 3, "vocab_size": 2048}
SMALL_LLAMA = LLAMA | {"hidden_size": 2048, "intermediate_size": 8192}
QWEN3 = {"hidden_size": 1024, "intermediate_size": 3072, "num_hidden_layers": 8}
QWEN3 |= {"num_attention_heads": 16, "num_key_value_heads": 8, "vocab_size": 2048}
WAV2VEC2 = {"feat_extract_norm": "layer", "do_stable_layer_norm": True}

# How each runs, the model, and its input.
MODELS: dict[str, Callable[[], tuple[Callable[[Any, Any, Wrap], Step], Any, Any]]] = {
    "swin_b": lambda: (inference, timm_model("swin_base_patch4_window7_224"), images(128)),
    "swin_t_train": lambda: (training, timm_model("swin_tiny_patch4_window7_224"), images(128)),
    "convnext_t": lambda: (inference, timm_model("convnext_tiny"), images(128)),
    "mixer_b": lambda: (inference, timm_model("mixer_b16_224"), images(128)),
    "shufflenet": lambda: (inference, torchvision_model("shufflenet_v2_x1_0"), images(512)),
    "llama": lambda: (
        inference,
        transformer("LlamaForCausalLM", "LlamaConfig", **LLAMA),
        tokens(4, 2048),
    ),
    "gpt2_train": lambda: (
        training,
        transformer("GPT2Model", "GPT2Config", n_layer=6),
        tokens(16, 1024),
    ),
    "t5": lambda: (inference, transformer("T5EncoderModel", "T5Config"), tokens(64, 512)),
    "wav2vec2": lambda: (
        inference,
        transformer("Wav2Vec2Model", "Wav2Vec2Config", **WAV2VEC2),
        torch.randn(16, 160000),
    ),
    "sam": lambda: (inference, transformer("SamVisionModel", "SamVisionConfig"), images(4, 1024)),
    "qwen3": lambda: (
        inference,
        transformer("Qwen3Model", "Qwen3Config", **QWEN3),
        tokens(16, 1024),
    ),
    "flux": lambda: (inference, flux(), torch.randn(1, 4096, 64)),
    "whisper": lambda: (
        inference,
        transformer("WhisperModel", "WhisperConfig").encoder,
        torch.randn(64, 80, 3000),
    ),
    "efficientnet": lambda: (inference, timm_model("efficientnet_b0"), images(256)),
    "sd_vae": lambda: (inference, vae_decoder(), torch.randn(4, 4, 64, 64)),
    "llama_train": lambda: (
        training,
        transformer("LlamaForCausalLM", "LlamaConfig", **SMALL_LLAMA),
        tokens(8, 2048),
    ),
    # These two wait for the host, and not for the GPU.
    "swin_t_one_image": lambda: (inference, timm_model("swin_tiny_patch4_window7_224"), images(1)),
    "gpt2_short": lambda: (inference, transformer("GPT2Model", "GPT2Config"), tokens(1, 16)),
}
LAUNCH_BOUND = ("swin_t_one_image", "gpt2_short")


def step_of(name: str, wrap: Wrap = lambda model: model) -> Step:
    torch.manual_seed(0)
    with torch.device("cuda"):
        kind, model, x = MODELS[name]()
    return kind(model.cuda(), x, wrap)
