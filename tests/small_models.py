"""Hugging Face models with random weights, small enough to build in a test."""

import importlib.util

import torch
from conftest import unavailable

SMALL = {"hidden_size": 16, "num_hidden_layers": 3, "num_attention_heads": 2, "intermediate_size": 32}


def library():
    if not importlib.util.find_spec("transformers"):
        unavailable("transformers")
    return importlib.import_module("transformers")


def whisper(hf):
    sizes = {"d_model": 16, "encoder_layers": 2, "decoder_layers": 1, "encoder_ffn_dim": 32, "decoder_ffn_dim": 8}
    tokens = dict.fromkeys(["pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"], 0)
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    config = hf.WhisperConfig(vocab_size=8, max_source_positions=150, init_std=0.2, **sizes, **tokens, **heads)
    return hf.WhisperForConditionalGeneration(config), hf.WhisperFeatureExtractor(chunk_length=3)


def wav2vec2(hf):
    config = hf.Wav2Vec2Config(conv_dim=[8] * 7, num_conv_pos_embeddings=8, num_conv_pos_embedding_groups=2, **SMALL)
    return hf.Wav2Vec2ForCTC(config), hf.Wav2Vec2FeatureExtractor()


def ast(hf):
    model = hf.ASTForAudioClassification(hf.ASTConfig(max_length=100, initializer_range=0.2, **SMALL))
    return model, hf.ASTFeatureExtractor(max_length=100)


def clap(hf, fused=False):
    sizes = {"depths": [1] * 4, "num_attention_heads": [1] * 4, "patch_embeds_hidden_size": 8, "hidden_size": 64}
    audio, text = sizes | {"enable_fusion": fused}, SMALL | {"vocab_size": 8}
    model = hf.ClapModel(hf.ClapConfig(audio_config=audio, text_config=text, projection_dim=12))
    return model, hf.ClapFeatureExtractor(max_length_s=2, truncation="fusion" if fused else "rand_trunc")


def fused_clap(hf):
    return clap(hf, fused=True)


def saved(build, folder, seed=0, **options):
    """Writes the whole model as it would be published, and returns it with its feature extractor."""
    torch.manual_seed(seed)
    model, extractor = build(library())
    model.save_pretrained(folder, **options)
    extractor.save_pretrained(folder)
    return model.eval(), extractor
