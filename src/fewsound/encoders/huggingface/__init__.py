"""Pre-trained audio models in Hugging Face's format, as encoders. They need the `huggingface` extra."""
