"""The neural networks that the analyses share: devices, model files and inference."""
